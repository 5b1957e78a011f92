// Emulates storage and cookies, which a frame with no origin lacks. The holder keeps them over a reload.

function storageOver(items, save) {
  const methods = {
    getItem: (key) => items.get(String(key)) ?? null,
    setItem: (key, value) => save(items.set(String(key), String(value))),
    removeItem: (key) => save(items.delete(String(key))),
    clear: () => save(items.clear()),
    key: (position) => [...items.keys()][position] ?? null,
    get length() { return items.size; },
  };
  return new Proxy(Object.create(Storage.prototype), {
    get: (plain, key) => (Object.hasOwn(methods, key) ? methods[key] : (items.get(key) ?? plain[key])),
    set: (_, key, value) => (methods.setItem(key, value), true),
    deleteProperty: (_, key) => (methods.removeItem(key), true),
    has: (plain, key) => items.has(key) || key in plain,
    ownKeys: () => [...items.keys()],
    getOwnPropertyDescriptor: (_, key) =>
      items.has(key) ? { value: items.get(key), writable: true, enumerable: true, configurable: true } : undefined,
  });
}

function setCookie(cookies, text) {
  const [, name = "", value] = /^\s*(?:([^=;]*?)\s*=)?\s*([^;]*)/.exec(text);
  const age = /;\s*max-age=([^;]*)/i.exec(text), expires = /;\s*expires=([^;]*)/i.exec(text);
  const isOver = age ? Number(age[1]) <= 0 : expires && Date.parse(expires[1]) <= Date.now();
  if (isOver) cookies.delete(name);
  else cookies.set(name, value);
}

function installStorage({ localStorage = new Map(), sessionStorage = new Map(), cookies = new Map() }) {
  let isSaved = true;
  const save = () => {
    if (isSaved) queueMicrotask(() => {
      isSaved = true;
      notifyHolder({ stored: { localStorage, sessionStorage, cookies } });
    });
    isSaved = false;
  };
  for (const [name, items] of Object.entries({ localStorage, sessionStorage })) {
    Object.defineProperty(window, name, { value: storageOver(items, save), configurable: true });
  }
  Object.defineProperty(document, "cookie", {
    get: () => [...cookies].map(([name, value]) => (name ? `${name}=${value}` : value)).join("; "),
    set: (text) => save(setCookie(cookies, text)),
  });
  // These throw on access, so remove them for pages that test whether they exist.
  delete Navigator.prototype.serviceWorker;
  delete window.caches;
}
