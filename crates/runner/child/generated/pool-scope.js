import { AsyncLocalStorage } from "node:async_hooks";
import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { Socket } from "node:net";
export const scopes = new AsyncLocalStorage();
export function installScopes() {
    const { cwd, env } = process;
    process.cwd = () => scopes.getStore()?.cwd ?? cwd();
    Object.defineProperty(process, "env", { get: () => scopes.getStore()?.env ?? env });
    scopeSpawns();
    scopeConnections();
    scopeOutput(process.stdout);
    scopeOutput(process.stderr);
    process.on("uncaughtException", (error) => {
        const scope = scopes.getStore();
        if (scope)
            return scope.end("muster_died", `uncaught error: ${describe(error)}`);
        console.error(error);
        process.exit(1);
    });
}
export function environmentWith(changes) {
    const copy = { ...process.env };
    if (process.platform !== "win32")
        return Object.assign(copy, changes);
    const stored = (name) => Object.keys(copy).find((key) => key.toUpperCase() === String(name).toUpperCase()) ?? name;
    const anyCase = new Proxy(copy, {
        get: (_, name) => Reflect.get(copy, stored(name)),
        has: (_, name) => Reflect.has(copy, stored(name)),
        set: (_, name, value) => Reflect.set(copy, stored(name), value),
        deleteProperty: (_, name) => Reflect.deleteProperty(copy, stored(name)),
    });
    return Object.assign(anyCase, changes);
}
export function describe(error) {
    return error instanceof Error ? error.message : String(error);
}
function scopeSpawns() {
    const prototype = childProcess.ChildProcess.prototype;
    const { spawn } = prototype;
    prototype.spawn = function (options) {
        const scope = scopes.getStore();
        if (scope) {
            const others = (options.envPairs ?? []).filter((pair) => !Object.hasOwn(scope.marks, pair.split("=", 1)[0] ?? ""));
            options.envPairs = [...others, ...Object.entries(scope.marks).map((entry) => entry.join("="))];
            options.cwd ||= scope.cwd;
        }
        return spawn.call(this, options);
    };
    for (const name of ["spawnSync", "execSync", "execFileSync"]) {
        const original = childProcess[name];
        const scoped = (command, ...rest) => {
            const scope = scopes.getStore();
            if (!scope)
                return original(command, ...rest);
            const given = rest.find((arg) => arg && !Array.isArray(arg));
            const options = { ...given, cwd: given?.cwd || scope.cwd, env: { ...(given?.env ?? scope.env), ...scope.marks } };
            return original(command, ...rest.filter(Array.isArray), options);
        };
        Object.assign(childProcess, { [name]: scoped });
    }
    syncBuiltinESMExports();
}
function scopeConnections() {
    const connect = Socket.prototype.connect;
    Socket.prototype.connect = function (...args) {
        if (scopes.getStore()?.isOffline)
            throw new Error("the warm-up may open no connection");
        return connect.apply(this, args);
    };
}
function scopeOutput(stream) {
    const write = stream.write.bind(stream);
    stream.write = (chunk, ...rest) => {
        const scope = scopes.getStore();
        if (!scope)
            return write(chunk, ...rest);
        scope.log(Buffer.from(chunk).toString());
        const done = rest.at(-1);
        if (typeof done === "function")
            process.nextTick(done);
        return true;
    };
}
