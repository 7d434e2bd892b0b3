// Replaces each playground's still image with the view that JupyterLab uses.
const PLAYGROUND_TIMEOUT_SECONDS = 60;
// Exercises have their own worker, so that stopping an endless loop resets no playground.
const playgroundWorker = new PythonWorker();

// The style sheets hide a cell's still image while the cell has a view.
function connectPlayground(element, sessionId, mountPlayground) {
  const statusElement = createElement("div", { className: "gd-runtime-status", ariaLive: "polite" });
  element.replaceChildren(statusElement);
  element.dataset.preventSwipe = ""; // for reveal.js: a drag is not a swipe to the next slide
  const view = mountPlayground(element, JSON.parse(element.dataset.state), async (request) => {
    const args = [sessionId, element.dataset.name, JSON.stringify(request)];
    try {
      const timeout = PLAYGROUND_TIMEOUT_SECONDS;
      return JSON.parse(await playgroundWorker.call("handle_request", args, statusElement, timeout));
    } catch (error) {
      view.destroy();
      const onclick = () => connectPlayground(element, `${sessionId}+`, mountPlayground);
      showPlaygroundError(element, error, createElement("button", { onclick }, "Try again"));
      throw error;
    }
  });
}

function showPlaygroundError(element, error, ...buttons) {
  const text = `This playground is a still image. ${error.message} `;
  const properties = { className: "gd-notice", role: "alert" };
  element.replaceChildren(createElement("p", properties, text, ...buttons));
}

function preloadPlayground(container) {
  const statusElement = container.querySelector(".gd-runtime-status");
  if (statusElement) playgroundWorker.preload(statusElement);
}

async function mountPlaygrounds() {
  const elements = document.querySelectorAll(".gd-live");
  if (!elements.length) return;
  try {
    const { mountPlayground } = await import(await getModuleUrl("view.mjs"));
    elements.forEach((element, index) => connectPlayground(element, `${index}`, mountPlayground));
  } catch (error) {
    for (const element of elements) showPlaygroundError(element, error);
  }
}
