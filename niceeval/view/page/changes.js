// Makes a whole document from an earlier one and the changes since.

/**
 * @param {RunContent} old
 * @param {RunContent} changes
 * @returns {RunContent}
 */
function run(old, changes) {
  const cells = changes.cells.map((own, place) => {
    const changed = new Map(own.map((cell) => [cell[0], cell]));
    return old.cells[place].map((cell) => changed.get(cell[0]) ?? cell);
  });
  return { ...changes, cells, tags: old.tags };
}

/**
 * @param {Flight} old
 * @param {Flight} changes
 * @returns {Flight}
 */
function flight(old, changes) {
  return { ...changes, conversation: filledIn(old.conversation, changes.conversation) };
}

/**
 * @param {any[]} old
 * @param {any[]} changes Null stands for the old part in that place.
 * @returns {any[]}
 */
function filledIn(old, changes) {
  return changes.map((part, at) =>
    part?.items && old[at]?.items
      ? { ...part, items: filledIn(old[at].items, part.items) }
      : (part ?? old[at]),
  );
}

/** @type {Record<string, (old: any, changes: any) => object>} By the kind of document. */
export const WITH_CHANGES = { run, flight };
