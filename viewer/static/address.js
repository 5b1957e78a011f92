// Fills the site's URL into the `runner audit` command in an export's footer. It isn't known at export time.
const folder = new URL(".", document.getElementById("ledger").href);
const address = folder.protocol === "file:" ? decodeURIComponent(folder.pathname) : folder.href;
document.getElementById("address").textContent = /^[\w:/.%~-]+$/.test(address) ? address : `'${address.replaceAll("'", "'\\''")}'`;
