import { readFileSync } from "node:fs";
import { dropUngatedRetries, installChild } from "./child.js";
import { write } from "./host.js";
import { sdk } from "./pi.js";
const host = {
    warn: (text) => write(`${JSON.stringify({ type: "muster_warning", text })}\n`),
    end: (type, text) => write(`${JSON.stringify({ type, text })}\n`),
};
export default function processChild(pi) {
    const file = process.env.MUSTER_SETUP;
    if (file === undefined)
        throw new Error("MUSTER_SETUP is not set: this extension is for muster's own use");
    const setup = JSON.parse(readFileSync(file, "utf8"));
    dropUngatedRetries(sdk.SettingsManager.prototype, setup);
    installChild(pi, setup, host);
}
