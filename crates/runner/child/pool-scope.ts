// Gives each pooled child its own view of what is otherwise one per process: the folder, the
// environment, stderr and fatal errors.

import { AsyncLocalStorage } from "node:async_hooks";
import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import { Socket } from "node:net";
import type { Host } from "./host.ts";

export interface Scope extends Host {
  cwd: string;
  readonly env: NodeJS.ProcessEnv;
  /** Variables that its processes get even when they are started with an environment of their own. */
  readonly marks: Record<string, string>;
  /** Set if it may open no connection. */
  readonly isOffline?: true;
  log(text: string): void;
}

interface SpawnOptions {
  cwd?: unknown;
  env?: NodeJS.ProcessEnv;
  envPairs?: string[];
}

export const scopes = new AsyncLocalStorage<Scope>();

export function installScopes(): void {
  const { cwd, env } = process;
  process.cwd = () => scopes.getStore()?.cwd ?? cwd();
  Object.defineProperty(process, "env", { get: () => scopes.getStore()?.env ?? env });
  scopeSpawns();
  scopeConnections();
  scopeOutput(process.stdout);
  scopeOutput(process.stderr);
  // Unhandled rejections arrive here too. One from a child that has already ended does nothing.
  process.on("uncaughtException", (error) => {
    const scope = scopes.getStore();
    if (scope) return scope.end("muster_died", `uncaught error: ${describe(error)}`);
    console.error(error);
    process.exit(1);
  });
}

/** A copy of `process.env` with these changes. On Windows a name means the same in any case, as it does there. */
export function environmentWith(changes: Record<string, string>): NodeJS.ProcessEnv {
  const copy = { ...process.env };
  if (process.platform !== "win32") return Object.assign(copy, changes);
  const stored = (name: string | symbol) =>
    Object.keys(copy).find((key) => key.toUpperCase() === String(name).toUpperCase()) ?? name;
  const anyCase = new Proxy(copy, {
    get: (_, name) => Reflect.get(copy, stored(name)),
    has: (_, name) => Reflect.has(copy, stored(name)),
    set: (_, name, value) => Reflect.set(copy, stored(name), value),
    deleteProperty: (_, name) => Reflect.deleteProperty(copy, stored(name)),
  });
  return Object.assign(anyCase, changes);
}

export function describe(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

function scopeSpawns(): void {
  // Every asynchronous way to start a process ends in this method.
  const prototype = childProcess.ChildProcess.prototype as unknown as { spawn(options: SpawnOptions): unknown };
  const { spawn } = prototype;
  prototype.spawn = function (options) {
    const scope = scopes.getStore();
    if (scope) {
      const others = (options.envPairs ?? []).filter(
        (pair) => !Object.hasOwn(scope.marks, pair.split("=", 1)[0] ?? ""),
      );
      options.envPairs = [...others, ...Object.entries(scope.marks).map((entry) => entry.join("="))];
      options.cwd ||= scope.cwd;
    }
    return spawn.call(this, options);
  };
  for (const name of ["spawnSync", "execSync", "execFileSync"] as const) {
    const original = childProcess[name] as (...args: unknown[]) => unknown;
    const scoped = (command: unknown, ...rest: unknown[]): unknown => {
      const scope = scopes.getStore();
      if (!scope) return original(command, ...rest);
      const given = rest.find((arg) => arg && !Array.isArray(arg)) as SpawnOptions | undefined;
      const options = { ...given, cwd: given?.cwd || scope.cwd, env: { ...(given?.env ?? scope.env), ...scope.marks } };
      return original(command, ...rest.filter(Array.isArray), options);
    };
    Object.assign(childProcess, { [name]: scoped });
  }
  syncBuiltinESMExports();
}

function scopeConnections(): void {
  // Every connection that Node opens, with or without TLS or a proxy, begins in this method.
  const connect = Socket.prototype.connect as (...args: unknown[]) => Socket;
  Socket.prototype.connect = function (this: Socket, ...args: unknown[]) {
    if (scopes.getStore()?.isOffline) throw new Error("the warm-up may open no connection");
    return connect.apply(this, args);
  };
}

function scopeOutput(stream: NodeJS.WriteStream): void {
  const write = stream.write.bind(stream) as (...args: unknown[]) => boolean;
  stream.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
    const scope = scopes.getStore();
    if (!scope) return write(chunk, ...rest);
    scope.log(Buffer.from(chunk).toString());
    const done = rest.at(-1);
    if (typeof done === "function") process.nextTick(done);
    return true;
  };
}
