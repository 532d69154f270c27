// The only place that makes nodes. A string is always a text node, never markup.

// Controls, and the bidirectional overrides that can reorder a line. A CRLF is left alone.
const UNPRINTABLE = /(?!\r\n|[\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** @param {string} text */
function printable(text) {
  return text.replace(UNPRINTABLE, (found) => {
    const code = found.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function append(parent, ...children) {
  for (const child of children) {
    if (Array.isArray(child)) child.forEach((each) => append(parent, each));
    else if (child instanceof Node) parent.append(child);
    else if (child !== null && child !== undefined && child !== false && child !== "") {
      parent.append(printable(String(child)));
    }
  }
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  append(parent, children);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {string[]} classes
 * @param {[(Attributes | Child)?, ...Child[]]} content
 */
function build(element, classes, [first, ...children]) {
  element.classList.add(...classes.filter(Boolean));
  if (first && typeof first === "object" && !Array.isArray(first) && !(first instanceof Node)) {
    for (const [name, value] of Object.entries(first)) {
      if (typeof value === "function") element.addEventListener(name.slice(2), value);
      else if (value === false || value === null || value === undefined) continue;
      else if (name.startsWith("--")) element.style.setProperty(name, String(value));
      else element.setAttribute(name, value === true ? "" : printable(String(value)));
    }
  } else append(element, first);
  append(element, children);
  return element;
}

/**
 * An element, as in `h("a.chip", { href }, "text")`. The attributes are optional.
 * @param {string} selector
 * @param {[(Attributes | Child)?, ...Child[]]} content
 */
export function h(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, content);
}

/**
 * @param {string} selector
 * @param {[(Attributes | Child)?, ...Child[]]} content
 */
export function svg(selector, ...content) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, content);
}
