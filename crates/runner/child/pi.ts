// pi's own modules. Only pi's extension loader can resolve their names, and only in files that it
// transpiles, which costs half a second and 45 MB whenever its cache is cold. So where the supervisor
// has found the loader's table of modules, Node loads these scripts directly and they read that table.

import { pathToFileURL } from "node:url";
import type * as Ai from "@earendil-works/pi-ai";
import type * as Sdk from "@earendil-works/pi-coding-agent";

interface Table {
  VIRTUAL_MODULES: { "@earendil-works/pi-ai": typeof Ai; "@earendil-works/pi-coding-agent": typeof Sdk };
}

const file = process.env.MUSTER_PI_MODULES;
const modules = file ? ((await import(pathToFileURL(file).href)) as Table).VIRTUAL_MODULES : undefined;

export const ai = modules?.["@earendil-works/pi-ai"] ?? (await import("@earendil-works/pi-ai"));
export const sdk = modules?.["@earendil-works/pi-coding-agent"] ?? (await import("@earendil-works/pi-coding-agent"));
