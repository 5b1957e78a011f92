// Keeps the element #live up to date without disturbing its reader.
// htmx polls its `hx-get` for as long as it has one, and each answer is morphed in, where htmx would replace it all.
"use strict";

(() => {
  const live = document.getElementById("live");
  if (!live) return;
  const MOST_STEPS = 300; // to which a transcript grows under a reader who is not at its end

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

  // A follower asks for the last steps. Anyone else asks for the steps that they have, and those that come after.
  function address() {
    const url = new URL(live.getAttribute("hx-get"), location);
    const steps = transcript()?.querySelectorAll(".event") ?? [];
    if (isFollowing()) {
      url.searchParams.set("page", "last");
    } else if (steps.length) {
      url.searchParams.set("from", steps[0].dataset.key);
      url.searchParams.set("count", Math.max(steps.length, live.querySelector(".more") ? 0 : MOST_STEPS));
    }
    return url.pathname + url.search;
  }

  // Browsers forget the scroll position and focus of an element that is moved, as a row is in a sorted table.
  const scrolled = new Set();
  live.addEventListener("scroll", (event) => scrolled.add(event.target), true);

  function update(fresh) {
    const end = isFollowing() ? bottomOf(transcript()) : null;
    const focused = document.activeElement;
    const boxes = [...scrolled].map((box) => [box, box.scrollLeft, box.scrollTop]);
    morph(live, fresh);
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
  let patience = 4000; // milliseconds; it doubles, so that a page that is merely slow still arrives
  let asked = null;

  // A link to the page's own address would only scroll, though the steps that it names may have left the page.
  live.addEventListener("click", (event) => {
    const link = event.target.closest("a");
    const isOwn = link?.pathname === location.pathname && link.search === location.search;
    if (isOwn && asked && transcript()) history.replaceState(null, "", asked);
  });

  function on(name, listener) {
    live.addEventListener(`htmx:${name}`, (event) => event.target === live && listener(event));
  }
  on("configRequest", (event) => {
    if (!live.hasAttribute("hx-get")) return event.preventDefault();
    event.detail.path = asked = address();
    event.detail.timeout = patience;
  });
  on("timeout", () => (patience = Math.min(2 * patience, 60_000)));
  on("afterRequest", (event) => (event.detail.successful ? warning.remove() : document.body.append(warning)));
  on("beforeSwap", (event) => {
    const { shouldSwap, serverResponse } = event.detail;
    event.detail.shouldSwap = false;
    // If the reader has moved since the request, its answer may lack the steps that they are looking at.
    if (!shouldSwap || asked !== address()) return;
    const fresh = new DOMParser().parseFromString(serverResponse, "text/html").getElementById("live");
    if (fresh) update(fresh);
  });
})();
