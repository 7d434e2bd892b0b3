// Starts the site's playgrounds, and adapts the page to narrow screens and to printing.
const SCROLLABLE_BLOCKS = ".gd-figure, div.math, .pst-scrollable-table-container, .cell_output pre";

// A figure keeps a legible size on a phone, and scrolls in this wrapper.
function wrapFigure(image) {
  const wrapper = createElement("div", { className: "gd-figure" });
  image.replaceWith(wrapper);
  wrapper.append(image);
  const setWidth = () => image.style.setProperty("--natural-width", `${image.naturalWidth}px`);
  image.addEventListener("load", setWidth);
  setWidth();
}

// site.css puts a visible cue on each block that is wider than the page.
function markScrollableBlocks() {
  const blocks = [...document.querySelectorAll(SCROLLABLE_BLOCKS)];
  for (const block of blocks) block.classList.remove("gd-scrollable"); // the cue changes scrollWidth
  for (const block of blocks.filter((block) => block.scrollWidth > block.clientWidth + 1)) {
    block.classList.add("gd-scrollable");
    block.tabIndex = 0;
  }
}

// Browsers print no background, so the dark theme's pale text would be on white paper.
function usePrintTheme() {
  const { dataset } = document.documentElement;
  const screenTheme = dataset.theme;
  dataset.theme = "light";
  addEventListener("afterprint", () => (dataset.theme = screenTheme), { once: true });
}

document.querySelectorAll("article img").forEach(wrapFigure);
new ResizeObserver(() => requestAnimationFrame(markScrollableBlocks)).observe(document.body);
addEventListener("beforeprint", usePrintTheme);
Promise.all([mountPlaygrounds(), waitForLoad()]).then(scrollToSearchTarget);
