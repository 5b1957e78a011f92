// Tells the holder when the sandbox refuses the page something, which would otherwise just look broken.

// Each feature, as holder.js names it, with the methods that ask for it.
const FEATURES = [
  ["fullScreen", Element.prototype, ["requestFullscreen", "webkitRequestFullscreen", "webkitRequestFullScreen"]],
  ["pointerLock", Element.prototype, ["requestPointerLock"]],
  ["clipboard", window.Clipboard?.prototype, ["read", "readText", "write", "writeText"]],
  ["download", window, ["showSaveFilePicker"]],
  ["window", window, ["open"]],
  ["camera", window.MediaDevices?.prototype, ["getUserMedia", "getDisplayMedia"]],
];
const refuse = (feature) => notifyHolder({ refused: feature });

function installRefusals() {
  for (const [feature, owner, names] of FEATURES) {
    for (const name of names.filter((name) => owner?.[name])) {
      const real = owner[name];
      owner[name] = function (...given) {
        const result = real.apply(this, given);
        if (!result?.then) return refuse(feature), result; // the older forms fail in silence
        return result.catch((error) => { refuse(feature); throw error; });
      };
    }
  }
  if (!navigator.clipboard) { // as on a site served without TLS
    Object.defineProperty(navigator, "clipboard", { get: () => refuse("clipboard"), configurable: true });
  }
  const { execCommand } = Document.prototype;
  Document.prototype.execCommand = function (command, ...rest) {
    const done = execCommand.call(this, command, ...rest);
    if (!done && /^(copy|cut|paste)$/i.test(command)) refuse("clipboard");
    return done;
  };
  // A page usually downloads through a link that is in no document, so its click reaches no listener of ours.
  for (const name of ["click", "dispatchEvent"]) {
    const real = HTMLAnchorElement.prototype[name];
    HTMLAnchorElement.prototype[name] = function (...given) {
      if (!this.isConnected && isDownload(this)) refuse("download");
      return real.apply(this, given);
    };
  }
}

const isDownload = (link) => link.hasAttribute("download");
