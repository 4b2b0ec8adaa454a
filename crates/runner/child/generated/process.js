import { readFileSync } from "node:fs";
import { installChild } from "./child.js";
export default function processChild(pi) {
    const file = process.env.MUSTER_SETUP;
    if (file === undefined)
        throw new Error("MUSTER_SETUP is not set: this extension is for muster's own use");
    installChild(pi, JSON.parse(readFileSync(file, "utf8")));
}
