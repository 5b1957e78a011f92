// Required by every Node.js process in a check's jail, to load Coldbench's hooks.
require("./access.cjs").install();
if (require("fs").existsSync(`${__dirname}/records.cjs`)) require("./records.cjs"); // only a `tests` check has it
require("./assertions/index.cjs").install();
