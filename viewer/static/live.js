// Refreshes the element #live, keeping the reader's scroll position, focus, selection, typing and open <details>.
// htmx polls its `hx-get` for as long as it has one, and Idiomorph merges each response into the page.
"use strict";

(() => {
  const live = document.getElementById("live");
  if (!live) return;
  const MAX_STEPS = 300; // a transcript stops growing here while the reader is not at its end

  // A transcript is followed while its end is in view, unless the reader last scrolled away from there.
  let lastY = scrollY;
  let wentDown = false;
  function noteScroll() {
    if (scrollY !== lastY) wentDown = scrollY > lastY;
    lastY = scrollY;
  }
  addEventListener("scroll", noteScroll);

  const transcript = () => live.querySelector("#events");
  const bottomOf = (element) => element.getBoundingClientRect().bottom;

  function isFollowing() {
    const list = transcript();
    if (!list || list.querySelector(".more") || !getSelection().isCollapsed) return false;
    noteScroll();
    const cannotGoFurther = scrollY + innerHeight >= document.documentElement.scrollHeight - 2;
    return cannotGoFurther || (wentDown && bottomOf(list) <= innerHeight + 2);
  }

  // Returns the URL to poll: the last steps when following the end, otherwise the steps on the page and later ones.
  function pollUrl() {
    const url = new URL(live.getAttribute("hx-get"), location);
    const steps = transcript()?.querySelectorAll(".event") ?? [];
    if (isFollowing()) {
      url.searchParams.set("page", "last");
    } else if (steps.length) {
      url.searchParams.set("from", steps[0].dataset.key);
      url.searchParams.set("count", Math.max(steps.length, live.querySelector(".more") ? 0 : MAX_STEPS));
    }
    return url.pathname + url.search;
  }

  // Idiomorph matches elements by id alone, and a step's id is its number, which can shift. So for the length of a
  // morph, elements get ids made from better keys. Returns each temporary id's real one.
  function assignTemporaryIds(fresh) {
    const keyOf = (element) => {
      if (element.dataset.key) return `key ${element.dataset.key}`;
      // An element that gains or loses `hx-get` must be replaced: htmx fires `load` once, and leaves its listeners.
      if (element.hasAttribute("hx-get")) return `key hx-get ${element.getAttribute("id")}`;
      if (element.hasAttribute("id")) return null;
      return element.matches("a") ? `link ${element.getAttribute("href")}` : element.outerHTML;
    };
    const keyed = [live, fresh].map((root) => Map.groupBy(root.querySelectorAll(":scope > *, [data-key], [hx-get], a"), keyOf));
    const realIds = new Map();
    for (const key of new Set(keyed.flatMap((side) => [...side.keys()]))) {
      const [olds, news] = keyed.map((side) => side.get(key) ?? []);
      const isStrict = key?.startsWith("key "); // other keys are only hints
      for (let n = 0; key && n < Math[isStrict ? "max" : "min"](olds.length, news.length); n++) {
        const id = `morph:${realIds.size}`;
        realIds.set(id, news[n]?.getAttribute("id"));
        for (const element of [olds[n], news[n]]) element?.setAttribute("id", id);
      }
    }
    return realIds;
  }

  const callbacks = {
    beforeNodeMorphed(old, fresh) {
      if (old instanceof Text && old.data !== fresh.data) { // replacing all of it would drop a selection in it
        let same = 0;
        while (same < old.length && old.data[same] === fresh.data[same]) same++;
        old.replaceData(same, old.length - same, fresh.data.slice(same));
      }
      if (old instanceof HTMLDetailsElement && old.id === fresh.id) fresh.open = old.open;
      return !old.isEqualNode(fresh);
    },
    beforeAttributeUpdated: (name, element) =>
      !(name === "src" && element.matches("iframe")) &&
      !(["value", "checked"].includes(name) && element.matches("input:not([type=hidden]), textarea")) &&
      name !== "selected",
  };

  function morph(fresh) {
    const realIds = assignTemporaryIds(fresh);
    Idiomorph.morph(live, fresh, { callbacks, restoreFocus: false });
    for (const element of live.querySelectorAll("[id^='morph:']")) {
      const id = realIds.get(element.getAttribute("id"));
      if (id) element.setAttribute("id", id);
      else element.removeAttribute("id");
    }
  }

  // Browsers forget the scroll position, focus and selection of an element that is moved, such as a sorted row.
  const scrolled = new Set();
  live.addEventListener("scroll", (event) => scrolled.add(event.target), true);

  function saveSelection() {
    const { anchorNode, anchorOffset, focusNode, focusOffset, isCollapsed } = getSelection();
    const exists = (node, offset) => node.isConnected && offset <= (node.length ?? node.childNodes.length);
    return () => {
      const now = getSelection();
      if (isCollapsed || (now.anchorNode === anchorNode && now.focusNode === focusNode)) return;
      if (exists(anchorNode, anchorOffset) && exists(focusNode, focusOffset)) {
        now.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
      }
    };
  }

  function update(fresh) {
    const end = isFollowing() ? bottomOf(transcript()) : null;
    const focused = document.activeElement;
    const boxes = [...scrolled].map((box) => [box, box.scrollLeft, box.scrollTop]);
    const restoreSelection = saveSelection();
    morph(fresh);
    restoreSelection();
    for (const child of live.children) htmx.process(child);
    for (const [box, left, top] of boxes) {
      if (!box.isConnected) scrolled.delete(box);
      else if (box.scrollLeft !== left || box.scrollTop !== top) box.scrollTo(left, top);
    }
    if (focused !== document.activeElement) {
      (focused.isConnected ? focused : document.getElementById(focused.id))?.focus({ preventScroll: true });
    }
    if (end !== null && transcript()) {
      scrollBy(0, bottomOf(transcript()) - end);
      wentDown = true;
    }
    lastY = scrollY; // what moved the page just now was not the reader
  }

  const warning = Object.assign(document.createElement("p"), {
    className: "notice stale",
    role: "status",
    textContent: "The viewer isn't answering, so this page may be out of date. Trying again.",
  });
  let timeoutMs = 4000; // doubles after each timeout, so that a slow page still arrives
  let polledUrl = null;

  // Makes a link to the current URL load again. It would only scroll, and its steps may have left the page.
  live.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    const isOwn = link?.pathname === location.pathname && link.search === location.search;
    if (isOwn && polledUrl && transcript()) history.replaceState(null, "", polledUrl);
  });

  function on(name, listener) {
    live.addEventListener(`htmx:${name}`, (event) => event.target === live && listener(event));
  }
  on("configRequest", (event) => {
    if (!live.hasAttribute("hx-get")) return event.preventDefault();
    event.detail.path = polledUrl = pollUrl();
    event.detail.timeout = timeoutMs;
  });
  on("timeout", () => (timeoutMs = Math.min(2 * timeoutMs, 60_000)));
  on("afterRequest", (event) => (event.detail.successful ? warning.remove() : document.body.append(warning)));
  on("beforeSwap", (event) => {
    const { shouldSwap, serverResponse } = event.detail;
    event.detail.shouldSwap = false;
    // If the reader has moved since the request, its answer may lack the steps that they are looking at.
    if (!shouldSwap || polledUrl !== pollUrl()) return;
    const fresh = new DOMParser().parseFromString(serverResponse, "text/html").getElementById("live");
    if (fresh) update(fresh);
  });
})();
