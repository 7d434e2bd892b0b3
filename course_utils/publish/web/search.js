// Sphinx's search, changed so that an excerpt is a typeset paragraph and its link opens there.
// Folded hints and solutions are never excerpts.
const TEXT_BLOCKS = "article :is(p, pre, tr):not(details *, tr *)";
const HIGHLIGHT_DELAY_MS = 10; // as in sphinx_highlight.js

// Sets the text of `element`, and typesets the formulas in it, which are between \( and \).
function setTextWithMath(element, text) {
  const createMath = (tex) => createElement("span", { className: "math nohighlight" }, tex);
  const parts = text.split(/(\\\(.*?\\\))/s);
  element.replaceChildren(...parts.map((part, index) => (index % 2 ? createMath(part) : part)));
  if (parts.length > 1) MathJax.startup?.promise.then(() => MathJax.typesetPromise([element]));
}

// Sphinx calls this with a page and the stemmed query, and appends the result below the link.
function makeSearchSummary(pageHtml, stems, anchor) {
  const page = new DOMParser().parseFromString(pageHtml, "text/html");
  const blocks = [...page.querySelectorAll(TEXT_BLOCKS)];
  const section = page.getElementById(anchor.slice(1)) ?? page;
  // Stemming turns a final "y" into "i", which the text does not contain.
  const prefixes = [...stems].map((stem) => stem.replace(/i$/, ""));
  const countMatches = ({ textContent }) =>
    prefixes.filter((prefix) => textContent.toLowerCase().includes(prefix)).length;
  const [block] = blocks
    .filter((candidate) => section.contains(candidate))
    .sort((first, second) => countMatches(second) - countMatches(first));
  const summary = createElement("p", { className: "context" });
  queueMicrotask(() => {
    if (block && !anchor)
      summary.parentNode.querySelector("a").hash = `gd-block-${blocks.indexOf(block)}`;
  });
  setTextWithMath(summary, block?.textContent ?? "");
  return summary;
}

// Sphinx's index keeps the TeX commands of a heading, without their delimiters.
function typesetResultTitles() {
  for (const link of document.querySelectorAll("#search-results li > a:not(:has(*))"))
    if (link.text.includes("\\")) setTextWithMath(link, link.text.replace(/\\\w+/g, "\\($&\\)"));
}

// On file:// Sphinx cannot fetch excerpts, so the target is the first highlighted word.
async function scrollToSearchTarget() {
  // The theme loads the search page's script everywhere, which stops Sphinx from highlighting.
  if (!document.querySelector("#search-results")) SphinxHighlight.highlightSearchWords();
  await new Promise((resolve) => setTimeout(resolve, HIGHLIGHT_DELAY_MS));
  await MathJax.startup?.promise; // typesetting changes the page's height
  const isExcerptLink = location.hash.startsWith("#gd-block-");
  if (location.hash && !isExcerptLink) return;
  const target = isExcerptLink
    ? document.getElementById(location.hash.slice(1))
    : document.querySelector(`${TEXT_BLOCKS}:has(.highlighted)`);
  (target?.closest(".cell") ?? target)?.scrollIntoView({ block: "center", behavior: "instant" });
}

Search.makeSearchSummary = makeSearchSummary;
for (const results of document.querySelectorAll("#search-results"))
  new MutationObserver(typesetResultTitles).observe(results, { childList: true, subtree: true });
document.querySelectorAll(TEXT_BLOCKS).forEach((block, index) => (block.id ||= `gd-block-${index}`));
