/** A runner that opens one attempt and keeps it, for a test to kill or freeze. */
import { Runner } from "./runner.js";

await new Runner(process.argv[2]).open();
console.log("ready");
