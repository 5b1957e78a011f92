// Creates the sandboxed frame for a previewed page, and keeps the page's URL and storage across reloads.
// In an export this document can have the site's origin, so the frame's messages are only stored or shown as text.
const built = JSON.parse(document.getElementById("built").textContent);
const [notice, lacking] = ["notice", "lacking"].map((id) => document.getElementById(id));
const MAX_NAMED = 3, MAX_COUNTED = 1000;
// The words are the holder's own, so a blind reviewer may read them.
const FEATURES = new Map(Object.entries({
  download: "downloads", fullScreen: "full screen", clipboard: "the clipboard", pointerLock: "pointer lock",
  window: "new windows", camera: "the camera and microphone", webRtc: "WebRTC",
}));
const missed = new Set(), refused = new Set();
let frame, address, stored = {};

function load(to) {
  address = to;
  missed.clear();
  refused.clear();
  notice.hidden = true;
  frame?.remove();
  frame = Object.assign(document.createElement("iframe"), { title: "Built page", sandbox: built.sandbox });
  frame.srcdoc = `<script>(() => { "use strict"; ${built.script} })()<\/script>`;
  document.body.append(frame);
}

function showNotice() {
  const more = missed.size > MAX_NAMED ? `, and ${missed.size - MAX_NAMED} more` : "";
  const names = built.blind ? "something that it asked for" : [...missed].slice(0, MAX_NAMED).join(", ") + more;
  lacking.textContent = [...refused, ...(missed.size ? [names] : [])].join(", ");
  notice.hidden = false;
}

function reportMissing(name) {
  if (missed.size < MAX_COUNTED) missed.add(String(name).slice(0, 100));
  showNotice();
}

addEventListener("message", ({ source, data }) => {
  if (source !== frame.contentWindow) return;
  if (data.ready) source.postMessage({ files: built.files, first: built.address, address, stored }, "*");
  if (data.stored) stored = data.stored;
  if (data.at) address = data.at;
  if (data.go) load(data.go);
  if (data.missed) reportMissing(data.missed);
  if (FEATURES.has(data.refused)) {
    refused.add(FEATURES.get(data.refused));
    showNotice();
  }
});
addEventListener("securitypolicyviolation", (event) => reportMissing(event.blockedURI || "another page"));
document.querySelector("button").addEventListener("click", () => load(built.address));
load(built.address);
