// Emulates the page's address. The frame stays at about:srcdoc, and only its fragment is real.

const PARTS = ["href", "origin", "protocol", "host", "hostname", "port", "pathname", "search", "hash"];
const withoutFragment = (url) => url.href.split("#")[0];

function current() {
  here.hash = location.hash;
  return here;
}

function moveTo(url) {
  here = url;
  notifyHolder({ at: current().href });
}

// Does what following a link would. Another page of the site gets a new frame, from the holder.
function go(name, how = "assign") {
  const url = resolve(name);
  if (url?.origin !== ORIGIN) return notifyHolder({ missed: String(name) });
  if (url.href.includes("#") && withoutFragment(url) === withoutFragment(here)) {
    return location[how](`about:srcdoc${url.hash || "#"}`);
  }
  if (!pathOf(url) && url.pathname !== here.pathname) return notifyHolder({ missed: url.pathname });
  setTimeout(notifyHolder, 0, { go: url.href }); // after what the page stores in the meantime
}

function submit(form, submitter) {
  const asked = (name) => submitter?.getAttribute(`form${name}`) ?? form.getAttribute(name);
  const url = resolve(asked("action") || current());
  if (url && asked("method")?.toLowerCase() !== "post") url.search = new URLSearchParams(new FormData(form, submitter));
  go(url);
}

// Calls `handle` after the page's own listeners, unless one of them prevented the default.
function onUnhandled(type, handle) {
  addEventListener(type, (started) => {
    addEventListener(type, (event) => event === started && !event.defaultPrevented && handle(event), { once: true });
  }, true);
}

function installLinksAndForms() {
  onUnhandled("click", (event) => {
    const link = event.composedPath().find((node) => node.matches?.("a[href], area[href]"));
    if (!link || /^\s*javascript:/i.test(link.getAttribute("href"))) return;
    event.preventDefault();
    if (isDownload(link)) refuse("download");
    else go(link.getAttribute("href"));
  });
  onUnhandled("submit", (event) => {
    if ((event.submitter?.formMethod || event.target.method) === "dialog") return;
    event.preventDefault();
    submit(event.target, event.submitter);
  });
  HTMLFormElement.prototype.submit = function () { submit(this); };
  for (const part of PARTS) { // routers read a link to parse an address
    Object.defineProperty(HTMLAnchorElement.prototype, part, {
      get() { return (this.hasAttribute("href") && resolve(this.getAttribute("href"))?.[part]) || ""; },
    });
  }
}

// A rewritten script reads `location.__seen` for `location`. On any other object, `__seen` is the object itself.
function installLocation() {
  const seen = {
    assign: (name) => go(name),
    replace: (name) => go(name, "replace"),
    reload: () => setTimeout(notifyHolder, 0, { go: current().href }),
    toString: () => current().href,
  };
  for (const part of PARTS) {
    const set = (value) => {
      if (part === "hash") location.hash = value;
      else go(part === "href" ? value : Object.assign(new RealURL(current()), { [part]: value }));
    };
    Object.defineProperty(seen, part, { get: () => current()[part], set, enumerable: true });
  }
  Object.defineProperty(Object.prototype, "__seen", { get() { return this === location ? seen : this; } });
}

// Each entry of the history carries its made-up address beside the page's own state.
function installHistory() {
  const entryOf = Object.getOwnPropertyDescriptor(History.prototype, "state").get.bind(history);
  for (const name of ["pushState", "replaceState"]) {
    const real = History.prototype[name];
    History.prototype[name] = (state, title, to) => {
      const url = resolve(String(to ?? current()).replace(/^about:srcdoc/, ""));
      real.call(history, { state, address: url.href }, title, `about:srcdoc${url.hash}`);
      moveTo(url);
    };
  }
  for (const { prototype } of [History, PopStateEvent]) {
    Object.defineProperty(prototype, "state", { get: () => entryOf()?.state ?? null });
  }
  addEventListener("popstate", () => moveTo(resolve(entryOf()?.address ?? here)));
  history.replaceState(null, "", here.href);
}
