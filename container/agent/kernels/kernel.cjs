// The JavaScript kernel: Node, speaking the protocol that wire.ts describes. rewrite.ts prepares its cells.
const { AsyncLocalStorage } = require("node:async_hooks");
const fs = require("node:fs");
const { createRequire, isBuiltin } = require("node:module");
const { Socket } = require("node:net");
const { Writable } = require("node:stream");
const { inspect, types } = require("node:util");
const vm = require("node:vm");
const { Worker } = require("node:worker_threads");

// A cell may declare any of these names for itself.
// biome-ignore lint/suspicious/noShadowRestrictedNames: these are the globals, as they were before any cell.
const { process, console, queueMicrotask, Array, Buffer, Error, JSON, Number, Object, Reflect, RegExp, String } =
  globalThis;

const ERROR_CHARACTERS = 65536;
const MARK = Buffer.from(`\0${process.argv.splice(1)[0]}`);
const [REQUEST_FD, WAKE_FD, BREAK_FD] = [3, 4, 5];
const FRAME_BYTES = 4000;
/** Handles of our own, which block whatever a child process makes of the shared ones. */
const [OUT, ERR] = [1, 2].map((fd) => fs.openSync(`/proc/self/fd/${fd}`, "w"));

/** @typedef {{ number: number, interrupted: boolean, end(error?: object): void }} Cell */
/** @type {AsyncLocalStorage<Cell>} */
const origin = new AsyncLocalStorage();
/** @type {Cell | undefined} */
let current;

/** @param {number} fd @param {string} kinds @param {Buffer} payload */
function writeFrames(fd, kinds, payload) {
  for (let at = 0; at < payload.length; at += FRAME_BYTES) {
    const part = payload.subarray(at, at + FRAME_BYTES);
    const head = Buffer.from([kinds.charCodeAt(at ? 1 : 0), part.length >> 8, part.length & 255]);
    fs.writeSync(fd, Buffer.concat([MARK, head, part]));
  }
}

/** @param {object} message */
function send(message, fd = OUT) {
  writeFrames(fd, "BM", Buffer.from(`${JSON.stringify(message)}\n`));
}

/** @param {object} [error] */
function sendIdle(error) {
  send({ type: "idle" }, ERR);
  send({ type: "idle", error });
}

/** A stream with no state of its own, since an interrupt can stop it in the middle of a write. */
function replaceStream(
  /** @type {string} */ name,
  /** @type {number} */ fd,
  /** @type {(bytes: Buffer) => void} */ put,
) {
  /** @type {(data: any, encoding?: any, done?: any) => boolean} */
  const write = (data, encoding, done = encoding) => {
    put(Buffer.from(data, typeof encoding === "string" ? /** @type {BufferEncoding} */ (encoding) : undefined));
    if (typeof done === "function") process.nextTick(done);
    return true;
  };
  Object.defineProperty(process, name, { value: Object.assign(new Writable(), { fd, write }), configurable: true });
}

/** @param {unknown} value */
function clip(value) {
  const [text, half] = [String(value), ERROR_CHARACTERS / 2];
  return text.length <= ERROR_CHARACTERS ? text : `${text.slice(0, half)} [...] ${text.slice(-half)}`;
}

/** @param {unknown} error @param {number} [number] */
function describe(error, number) {
  if (!types.isNativeError(error) && !(error instanceof Error)) {
    return { name: "Error", message: clip(typeof error === "string" ? error : inspect(error)), traceback: [] };
  }
  const traceback = clip(error.stack ?? error)
    .split("\n")
    .filter((line) => !/^\s+at .*(\[eval\]|node:(internal|vm|events))/.test(line));
  const line = new RegExp(`^\\s+at .*<cell ${number}>:(\\d+)`, "m").exec(traceback.join("\n"))?.[1];
  const name = error.name === "Error" ? error.constructor.name || "Error" : String(error.name);
  return { name, message: clip(error.message), traceback, line: line && Number(line) };
}

/** @param {unknown} value */
function asJson(value) {
  const prototype = typeof value === "object" && value !== null && Object.getPrototypeOf(value);
  try {
    if (Array.isArray(value) || prototype === Object.prototype || prototype === null) {
      return JSON.parse(JSON.stringify(value));
    }
  } catch {
    // A cycle or a BigInt. The text shows it.
  }
}

/** @param {Record<string, string | null | undefined>} variables */
function setVariables(variables) {
  for (const [name, value] of Object.entries(variables)) {
    if (value === null || value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
}

/** The timers of an interrupted cell never fire, which is what ends a loop that sleeps. */
function guardTimers() {
  for (const name of /** @type {const} */ (["setTimeout", "setInterval", "setImmediate"])) {
    Reflect.set(
      globalThis,
      name,
      new Proxy(globalThis[name], {
        apply(real, self, [callback, ...rest]) {
          const cell = origin.getStore();
          if (!cell || typeof callback !== "function") return Reflect.apply(real, self, [callback, ...rest]);
          const guarded = (/** @type {unknown[]} */ ...args) =>
            cell.interrupted ? timer.close?.() : callback.apply(timer, args);
          /** @type {any} */
          const timer = Reflect.apply(real, self, [guarded, ...rest]);
          return timer;
        },
      }),
    );
  }
}

/** @type {(specifier: string, options?: object) => Promise<any>} */
let load;

/**
 * Node remembers for good that a package.json was missing, so it must not look for a package that is not installed yet.
 * @param {NodeJS.Require} from @param {unknown} specifier @param {string} code
 */
function requireInstalled(from, specifier, code) {
  const name = /^(@[^/]+\/)?\w[^/:]*(?=\/|$)/.exec(String(specifier))?.[0];
  if (!name || isBuiltin(String(specifier))) return;
  const endings = ["", ".js", ".json", ".node"];
  const folders = from.resolve.paths(name) ?? [];
  if (folders.some((folder) => endings.some((ending) => fs.existsSync(`${folder}/${name}${ending}`)))) return;
  // A package may import itself by name.
  const manifests = folders.map((folder) => folder.replace(/node_modules$/, "package.json"));
  const ownName = new RegExp(`"name"\\s*:\\s*"${name.replace(/\W/g, "\\$&")}"`);
  if (
    manifests.some(
      (file) => file.endsWith(".json") && fs.existsSync(file) && ownName.test(fs.readFileSync(file, "utf8")),
    )
  )
    return;
  throw Object.assign(new Error(`Cannot find module '${specifier}'`), { code });
}

/** Makes `require` and `import` resolve from a directory. */
function enter(/** @type {string} */ cwd) {
  process.chdir(cwd);
  const filename = `${cwd}/[cell].js`;
  const from = createRequire(filename);
  const guarded = new Proxy(from, {
    apply(real, self, args) {
      requireInstalled(from, args[0], "MODULE_NOT_FOUND");
      return Reflect.apply(real, self, args);
    },
  });
  Object.assign(globalThis, { require: guarded, __dirname: cwd, __filename: filename });
  const options = { filename, importModuleDynamically: vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER };
  const plainImport = vm.runInThisContext("(specifier, options) => import(specifier, options)", options);
  load = async (specifier, attributes) => {
    requireInstalled(from, specifier, "ERR_MODULE_NOT_FOUND");
    return plainImport(specifier, attributes);
  };
}

/** @param {{ number: number, code: string, cwd?: string, env: {}, borrowed: {}, umask?: number }} request */
function run({ number, code, cwd, env, borrowed, umask }) {
  const usualUmask = umask === undefined ? undefined : process.umask(umask);
  setVariables(env);
  const before = Object.fromEntries(Object.keys(borrowed).map((name) => [name, process.env[name]]));
  setVariables(borrowed);
  /** @type {Cell} */
  const cell = {
    number,
    interrupted: false,
    end(error) {
      if (current !== cell) return;
      current = undefined;
      setVariables(before);
      if (usualUmask !== undefined) process.umask(usualUmask);
      sendIdle(error);
    },
  };
  current = cell;
  const helpers = {
    // The first cell enters its directory only after this.
    load: (/** @type {string} */ specifier, /** @type {object} */ options) => load(specifier, options),
    named: (/** @type {object} */ target, /** @type {string} */ value) =>
      Object.defineProperty(target, "name", { value }),
    /** @param {unknown} value */
    resume(value) {
      if (cell.interrupted) throw new Error("The cell was interrupted.");
      return value;
    },
    /** @param {object} module @param {string} name @param {string} specifier */
    pick(module, name, specifier) {
      if (name in module) return Reflect.get(module, name);
      if (name in Object(Reflect.get(module, "default"))) return Reflect.get(module, "default")[name];
      throw new SyntaxError(`The module '${specifier}' has no export named '${name}'`);
    },
  };
  origin
    .run(cell, async () => {
      if (cwd) enter(cwd);
      const value = await vm.runInThisContext(code, { filename: `<cell ${number}>`, displayErrors: false })(helpers);
      if (value === undefined || current !== cell) return;
      const text = typeof value === "string" ? value : inspect(value, { depth: 4 });
      send({ type: "result", result: { main: true, text, json: asJson(value) } });
    })
    .then(
      () => cell.end(),
      (error) => cell.end(describe(error, number)),
    );
}

replaceStream("stdout", 1, (bytes) => {
  for (let done = 0; done < bytes.length; ) done += fs.writeSync(OUT, bytes, done);
});
replaceStream("stderr", 2, (bytes) => writeFrames(OUT, "EE", bytes));
guardTimers();

// Node warns that the loader which `enter` asks for is experimental.
const printWarning = process.listeners("warning")[0];
process.removeAllListeners("warning").on("warning", (warning) => {
  if (!warning.message.includes("USE_MAIN_CONTEXT_DEFAULT_LOADER")) printWarning?.(warning);
});

/** What would end a program ends the cell that caused it. An earlier cell's failure is only printed. */
function onStray(/** @type {unknown} */ error) {
  const cell = origin.getStore();
  if (cell && cell === current) cell.end(describe(error, cell.number));
  else if (!cell?.interrupted) console.error("Uncaught", error);
}
process.on("uncaughtException", onStray).on("unhandledRejection", onStray);

process.on("SIGINT", () => {
  if (!current) return;
  current.interrupted = true;
  current.end({ name: "Interrupted", message: "", traceback: [] });
});

// Code that never yields hears no signal. Only another thread can stop it, through the inspector.
const BREAKER = `new (require("node:net").Socket)({ fd: ${BREAK_FD} }).on("data", () => {
  const session = new (require("node:inspector").Session)();
  session.connectToMainThread();
  session.post("Runtime.terminateExecution", () => session.disconnect());
});`;
new Worker(BREAKER, { eval: true, stdout: true, stderr: true });

new Socket({ fd: WAKE_FD })
  .on("data", () => {
    const request = Buffer.alloc(fs.fstatSync(REQUEST_FD).size);
    fs.readSync(REQUEST_FD, request, 0, request.length, 0);
    // Not within this stream's own event, which an interrupt would leave half done.
    queueMicrotask(() => run(JSON.parse(request.toString())));
  })
  .on("end", () => process.exit());
sendIdle();
