// Files that the adapter attached. Only pictures that cannot hold a script are drawn.

import { load } from "./data.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { awaiting, excerpt, fold, list } from "./widgets.js";

/**
 * @param {string} run
 * @param {Attempt["artifacts"]} files
 */
export function artifacts(run, files) {
  return list("div.stack", files, ({ name, document, bytes }) =>
    fold("details.card.file", [h("span.name", name), h("span.aside", count(bytes, "byte"))], () =>
      awaiting(load("artifact", run, document), ({ base64 }) => content(name, base64)),
    ),
  );
}

/**
 * @param {string} name
 * @param {string} base64
 */
function content(name, base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  const picture = /\.(png|jpe?g|gif|webp)$/i.exec(name)?.[1];
  return [
    picture
      ? h("img", { src: `data:image/${picture};base64,${base64}`, alt: name })
      : !bytes.includes(0) && excerpt(new TextDecoder().decode(bytes)),
    h("a.button", { href, download: name }, "Download"),
  ];
}
