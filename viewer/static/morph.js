// Makes an element on the page like a fresh copy of it, and touches only what differs.
// A node that stays keeps its focus, selection, scroll position and typed text with no further help.
"use strict";

const morph = (() => {
  const keyOf = (element) => element.getAttribute("data-key") ?? element.getAttribute("id");
  // htmx leaves listeners on an element that fetches, so it must not turn into one that doesn't.
  const kindOf = (element) => element.tagName + (element.hasAttribute("hx-get") ? " fetching" : "");

  function landmarkOf(element) {
    const found = element.matches("a[href]") ? element : element.querySelector("[id], a[href]");
    return found && (keyOf(found) ?? found.getAttribute("href"));
  }

  // The signs that two elements are one, surest first. An element with a key is known by that alone.
  const unkeyed = (sign) => (element) => (keyOf(element) ? null : sign(element));
  const SIGNS = [
    keyOf,
    unkeyed((element) => element.outerHTML),
    unkeyed(landmarkOf),
    unkeyed((element) => element.getAttribute("class")),
    unkeyed(kindOf),
  ];

  // Returns each fresh child's old counterpart, and removes the old children that have none.
  function pair(old, fresh) {
    const pairs = new Map();
    const spare = new Set(old.children);
    for (const sign of SIGNS) {
      const label = (element) => {
        const value = sign(element);
        return value && `${kindOf(element)} ${value}`;
      };
      const waiting = Map.groupBy(spare, label);
      waiting.delete(null);
      for (const child of fresh.children) {
        const match = !pairs.has(child) && waiting.get(label(child))?.shift();
        if (!match) continue;
        pairs.set(child, match);
        spare.delete(match);
      }
    }
    for (const child of spare) child.remove();
    return pairs;
  }

  function patchText(old, text) {
    let same = 0;
    if (old.data === text) return;
    for (const had = old.data; same < had.length && had[same] === text[same]; ) same++;
    old.replaceData(same, old.length - same, text.slice(same));
  }

  function patchAttributes(old, fresh) {
    const readers = { DETAILS: "open", IFRAME: "src" }[old.tagName]; // what the reader chose, not the server
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === readers || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
  }

  function patchChildren(old, fresh) {
    const pairs = pair(old, fresh);
    let cursor = old.firstChild;
    const drop = () => {
      const stale = cursor;
      cursor = cursor.nextSibling;
      stale.remove();
    };
    for (const child of [...fresh.childNodes]) {
      const match = pairs.get(child);
      if (match) {
        while (!(cursor instanceof Element)) drop();
        if (match === cursor) cursor = cursor.nextSibling;
        else old[old.moveBefore ? "moveBefore" : "insertBefore"](match, cursor);
        patch(match, child);
      } else if (child instanceof Text && cursor instanceof Text) {
        patchText(cursor, child.data);
        cursor = cursor.nextSibling;
      } else {
        old.insertBefore(child, cursor);
      }
    }
    while (cursor) drop();
  }

  function patch(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
  }

  return patch;
})();
