// DOM helpers for the other scripts.

function createElement(tagName, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tagName), properties);
  element.append(...children); // a string becomes a text node, never markup
  return element;
}

function waitForLoad() {
  return new Promise((resolve) => addEventListener("load", resolve));
}
