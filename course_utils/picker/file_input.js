// A path box and an upload button. Jupyter closes the connection on a message over 10 MB, so a
// file is sent in chunks, each when Python requests it. They are Base64: Colab loses binary buffers.
function render({ model, el }) {
  el.innerHTML = `
    <label>Path <input type="text" placeholder="type a path and press Enter" size="30"
      data-lm-suppress-shortcuts="true"></label>
    <button class="jupyter-button">or upload</button>
    <input type="file" hidden>`;
  const [pathInput, fileInput] = el.querySelectorAll("input");
  let file = null;
  let uploadId = null; // other views of this widget receive Python's requests too

  const showPath = () => { pathInput.value = model.get("value"); };
  const submitPath = () => {
    model.set("value", pathInput.value);
    model.save_changes();
  };
  pathInput.addEventListener("change", submitPath);
  pathInput.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.stopPropagation();
    if (pathInput.value === model.get("value")) model.send({ type: "reload" });
    else submitPath();
  });

  el.querySelector("button").addEventListener("click", () => fileInput.click());
  fileInput.addEventListener("change", () => {
    [file] = fileInput.files;
    if (!file) return;
    uploadId = Math.random();
    model.send({ type: "start", id: uploadId, name: file.name, size: file.size });
    fileInput.value = ""; // otherwise choosing the same file again fires no event
  });
  const sendChunk = ({ id, start, stop }) => {
    if (id !== uploadId) return;
    const reader = new FileReader();
    reader.onload = () => model.send({ type: "chunk", id, data: reader.result.split(",")[1] ?? "" });
    reader.onerror = () => model.send({ type: "error", id, reason: reader.error.message });
    reader.readAsDataURL(file.slice(start, stop));
  };

  showPath();
  model.on("change:value", showPath);
  model.on("msg:custom", sendChunk);
  return () => {
    model.off("change:value", showPath);
    model.off("msg:custom", sendChunk);
  };
}

export default { render };
