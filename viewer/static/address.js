// An export doesn't know where it will be served, so the command in its footer learns that here.
const folder = new URL(".", document.getElementById("ledger").href);
const address = folder.protocol === "file:" ? decodeURIComponent(folder.pathname) : folder.href;
document.getElementById("address").textContent = /^[\w:/.%~-]+$/.test(address) ? address : `'${address.replaceAll("'", "'\\''")}'`;
