// Prepares nbconvert's slides for a lecture, and starts reveal.js.
const SLIDE_WIDTH = 1280;
const SLIDE_HEIGHT = 720;
const MIN_SIZE = -0.5; // the lower bound of --size in deck.css: 25 px prose and 17 px code
const SIZE_STEP = 0.1;

function wrapContent(slide) {
  const content = createElement("div", { className: "gd-slide" }, ...slide.childNodes);
  slide.append(content);
  return content;
}

// reveal.js shows only the current fragment's notes, so they would change or vanish on a key press.
function mergeNotes(slide) {
  const parts = [...slide.querySelectorAll("aside.notes")];
  const notes = createElement("aside", { className: "notes" });
  for (const part of parts) {
    notes.append(...part.childNodes);
    part.remove();
  }
  // The speaker window lacks MathJax's style sheet, which hides this copy of each formula.
  for (const mathml of notes.querySelectorAll("mjx-assistive-mml")) mathml.remove();
  if (parts.length) slide.append(notes);
}

function addSectionTitle(content) {
  const heading = content.parentNode.parentNode.querySelector("h1, h2");
  if (!heading || content.querySelector("h1, h2, h3")) return;
  const nodes = heading.cloneNode(true).childNodes;
  content.prepend(createElement("div", { className: "gd-section-title" }, ...nodes));
}

// Uses the largest text and figures with which `content` fits on the slide.
function fitContent(content) {
  for (const block of content.querySelectorAll("pre")) {
    const lineLengths = block.textContent.split("\n").map((line) => line.length);
    block.style.setProperty("--column-count", Math.max(1, ...lineLengths));
  }
  for (let size = 1; size > MIN_SIZE - SIZE_STEP / 2; size -= SIZE_STEP) {
    content.style.setProperty("--size", size.toFixed(1));
    if (content.offsetHeight <= SLIDE_HEIGHT) break;
  }
}

async function startDeck() {
  const deck = document.querySelector(".reveal");
  const slides = [...deck.querySelectorAll("section > section")];
  const contents = slides.map(wrapContent);
  // Code that answers a question is shown first, and its output one key press later.
  for (const output of deck.querySelectorAll(".fragment .jp-Cell:has(.highlight) .jp-OutputArea"))
    output.classList.add("fragment");

  deck.classList.add("gd-measuring");
  await Promise.allSettled([
    MathJax.startup?.promise,
    mountPlaygrounds(),
    waitForLoad(), // images have their size
  ]);
  slides.forEach(mergeNotes);
  contents.forEach(addSectionTitle);
  contents.forEach(fitContent);
  deck.classList.remove("gd-measuring");

  const handoutLink = { className: "gd-handout-link", href: "?print-pdf" };
  contents[0].append(createElement("a", handoutLink, "Handout for printing"));
  await Reveal.initialize({
    width: SLIDE_WIDTH,
    height: SLIDE_HEIGHT,
    margin: 0,
    center: false,
    hash: true,
    slideNumber: "c/t",
    navigationMode: "linear",
    transition: "none",
    scrollActivationWidth: null,
    pdfSeparateFragments: false,
    pdfMaxPagesPerSlide: 1,
    plugins: [RevealNotes],
  });
  // Python loads while the lecturer introduces a playground, but not in the speaker view's copies.
  if (!Reveal.isSpeakerNotes())
    Reveal.on("slidechanged", ({ currentSlide }) => preloadPlayground(currentSlide));
}

startDeck();
