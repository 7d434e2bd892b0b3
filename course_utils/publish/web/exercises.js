// Turns each NumPy exercise into an editor whose code runs with the lesson's own `check`.
const EXERCISE_TIMEOUT_SECONDS = 10;
const INDENT = "    ";
const exerciseWorker = new PythonWorker();

// Unlike an assignment to `value`, this keeps the undo history.
function insertText(editor, text) {
  editor.focus();
  document.execCommand("insertText", false, text);
}

function changeIndentation(editor, isDedent) {
  const { value, selectionStart, selectionEnd } = editor;
  if (!isDedent && selectionStart === selectionEnd) return insertText(editor, INDENT);
  const start = value.slice(0, selectionStart).lastIndexOf("\n") + 1;
  const end = `${value}\n`.indexOf("\n", Math.max(selectionStart, selectionEnd - 1));
  const lines = value.slice(start, end);
  const text = isDedent ? lines.replace(/^ {1,4}/gm, "") : lines.replace(/^/gm, INDENT);
  editor.setSelectionRange(start, end);
  insertText(editor, text);
  if (selectionStart !== selectionEnd) editor.selectionStart = start;
}

function insertIndentedLine(editor) {
  const line = editor.value.slice(0, editor.selectionStart).split("\n").at(-1);
  insertText(editor, `\n${line.match(/^ */)[0]}${line.trimEnd().endsWith(":") ? INDENT : ""}`);
}

function handleEditorKey(event, runButton) {
  const editor = event.target;
  if (event.isComposing) return;
  if (event.key === "Escape") runButton.focus(); // Tab indents, so this is the keyboard's exit
  else if (event.key === "Tab") changeIndentation(editor, event.shiftKey);
  else if (event.key !== "Enter") return;
  else if (event.shiftKey || event.ctrlKey || event.metaKey) runButton.click();
  else insertIndentedLine(editor);
  event.preventDefault();
}

// The code of the cells above `cell`, with the visitor's answers in place of the starter code.
function getEarlierSources(cell) {
  const cells = [...document.querySelectorAll("article .cell")];
  return cells.slice(0, cells.indexOf(cell)).map((earlier) => {
    const editor = earlier.querySelector(".gd-editor");
    return editor?.value ?? earlier.querySelector(".cell_input pre")?.textContent ?? "";
  });
}

async function runExercise(editor, output) {
  const args = [editor.value, JSON.stringify(getEarlierSources(editor.closest(".cell")))];
  output.replaceChildren();
  delete output.dataset.passed;
  try {
    const response = await exerciseWorker.call("run_cell", args, output, EXERCISE_TIMEOUT_SECONDS);
    const { text, markup, passed } = JSON.parse(response);
    if (text) output.append(createElement("pre", {}, text));
    output.insertAdjacentHTML("beforeend", markup); // from `check` or `hint`, which escape text
    output.dataset.passed = passed;
  } catch (error) {
    let message = `Python stopped: ${error.message}`;
    if (error instanceof PythonLoadError) message = `${error.message} Press Run to try again.`;
    if (error.name === "TimeoutError")
      message = `Your code was stopped after ${EXERCISE_TIMEOUT_SECONDS} seconds. ` +
        "Look for a loop whose condition never becomes false.";
    output.append(createElement("p", { className: "gd-notice", role: "alert" }, message));
  }
}

function mountExercise(element) {
  const storageKey = `gd-course:answer:${element.dataset.name}`;
  const starterCode = element.closest(".cell").querySelector(".cell_input pre").textContent.trimEnd();
  const editor = createElement("textarea", {
    className: "gd-editor",
    value: localStorage.getItem(storageKey) ?? starterCode,
    ariaLabel: `Your answer to ${element.dataset.name}`,
    spellcheck: false,
    autocapitalize: "off",
    autocorrect: false,
  });
  const output = createElement("div", { className: "gd-output", role: "status" });
  const runtimeStatus = createElement("div", { ariaLive: "polite" });
  const runButton = createElement("button", { className: "btn btn-sm btn-primary" }, "Run");
  const resetButton = createElement("button", { className: "btn btn-sm" }, "Restore starter code");
  const keyHelp = createElement("small", {}, "Shift+Enter runs. Esc leaves the editor.");

  const preload = () => exerciseWorker.preload(runtimeStatus);
  editor.addEventListener("focus", preload, { once: true }); // Python loads during the typing
  editor.onkeydown = (event) => handleEditorKey(event, runButton);
  editor.oninput = () => {
    if (editor.value === starterCode) localStorage.removeItem(storageKey);
    else localStorage.setItem(storageKey, editor.value);
  };
  resetButton.onclick = () => {
    editor.select();
    insertText(editor, starterCode);
  };
  runButton.onclick = async () => {
    if (output.ariaBusy) return;
    output.ariaBusy = runButton.ariaDisabled = "true";
    await runExercise(editor, output);
    output.ariaBusy = runButton.ariaDisabled = null;
  };
  const toolbar = createElement("div", { className: "gd-toolbar" }, runButton, resetButton, keyHelp);
  element.append(editor, toolbar, runtimeStatus, output);
}

document.querySelectorAll(".gd-exercise").forEach(mountExercise);
