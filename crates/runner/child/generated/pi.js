var __rewriteRelativeImportExtension = (this && this.__rewriteRelativeImportExtension) || function (path, preserveJsx, extraExtensions, ignoreCase) {
    if (typeof path === "string" && /^\.\.?\//.test(path)) {
        if (extraExtensions) {
            for (var extension in extraExtensions) {
                var suffix = path.slice(-extension.length);
                if (suffix === extension || ignoreCase && suffix.toLowerCase() === extension.toLowerCase()) {
                    var output = extraExtensions[extension];
                    return output === extension ? path : path.slice(0, -extension.length) + output;
                }
            }
        }
        return path.replace(/\.(tsx)$|((?:\.d)?)((?:\.[^./]+?)?)\.([cm]?)ts$/i, function (m, tsx, d, ext, cm) {
            return tsx ? preserveJsx ? ".jsx" : ".js" : d && (!ext || !cm) ? m : (d + ext + "." + cm.toLowerCase() + "js");
        });
    }
    return path;
};
import { pathToFileURL } from "node:url";
const file = process.env.MUSTER_PI_MODULES;
const modules = file ? (await import(__rewriteRelativeImportExtension(pathToFileURL(file).href))).VIRTUAL_MODULES : undefined;
export const ai = modules?.["@earendil-works/pi-ai"] ?? (await import("@earendil-works/pi-ai"));
export const sdk = modules?.["@earendil-works/pi-coding-agent"] ?? (await import("@earendil-works/pi-coding-agent"));
