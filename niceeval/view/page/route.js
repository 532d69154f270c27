// Every view has an address after the `#`, so that a link to it works in an export too.

/** @returns {Route} */
export function currentRoute() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [view, ...parts] = path.split("/").map(decode);
  return { view, parts, query: new URLSearchParams(query) };
}

/** @param {string} part */
function decode(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/**
 * @param {string} path
 * @param {Query} query
 */
export function link(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  const readable = search.replaceAll("%2F", "/").replaceAll("%3A", ":");
  return `#/${path.split("/").map(encodeURIComponent).join("/")}${readable && "?"}${readable}`;
}

/**
 * The present view with some of its options changed.
 * @param {Query} changes
 */
export function linkWith(changes) {
  const { view, parts, query } = currentRoute();
  return link([view, ...parts].join("/"), { ...Object.fromEntries(query), ...changes });
}

/**
 * The attributes of a link that changes some options, and keeps the others as they are when it is followed.
 * @param {Query} changes
 */
export function changing(changes) {
  const pairs = Object.entries(changes).map(([name, value]) => [name, String(value ?? "")]);
  return { href: linkWith(changes), "data-changes": String(new URLSearchParams(pairs)) };
}

/**
 * Puts a filter in the address, and in the links that keep it, without drawing the view again.
 * @param {Query} changes
 */
export function remember(changes) {
  history.replaceState(history.state, "", linkWith(changes));
  for (const each of document.querySelectorAll("a[data-changes]")) {
    const own = new URLSearchParams(each.getAttribute("data-changes") ?? "");
    each.setAttribute("href", linkWith(Object.fromEntries(own)));
  }
}

/**
 * @param {Side} side
 * @param {string} id
 * @param {number} attempt
 */
export function attemptName(side, id, attempt) {
  return `${side.run}/${side.experiment}/${id}/a${attempt}`;
}

/** @param {Side} side */
export function sideName(side) {
  return `${side.run}:${side.experiment}`;
}
