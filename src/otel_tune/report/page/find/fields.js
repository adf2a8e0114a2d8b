// What is known of each trial, by name. The filter, the table and the CSV all read these, so a
// value that one of them shows is a value that the others know.

import { duration, measure } from "../kit/format.js";

/** @type {Record<string, (trial: Trial, run: Run) => unknown>} The values of the field `is`. */
export const MARKS = {
  best: (trial, run) => trial.id === run.objective.best,
  diverged: (trial) => trial.diverged,
  stalled: (trial) => trial.stalls.length,
};

const DECIMAL = /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i;
// A shorter number is shown as it was written, and so is any integer.
const MAX_EXACT_LENGTH = 7;

/** @param {string | null} text NaN unless it is a decimal number, as `0x10` and `` are not. */
export const numberIn = (text) => (text !== null && DECIMAL.test(text) ? Number(text) : NaN);

export class Fields {
  /** @type {string[]} */
  #searchTexts = [];

  /** @param {Run} run */
  constructor(run) {
    this.run = run;
    this.own = {
      id: textField("id", (trial) => [trial.id]),
      status: textField("status", (trial) => [trial.status]),
      marks: textField("is", (trial) =>
        Object.keys(MARKS).filter((mark) => MARKS[mark](trial, run)),
      ),
      node: textField("node", (trial) => trial.attempts.map((attempt) => attempt.node)),
      error: textField("error", (trial) => trial.crashes.map((crash) => crash.type)),
      message: textField("message", (trial) => trial.crashes.map((crash) => crash.message)),
      // Shown without a comma after the thousands, which the filter would read as "or".
      steps: numberField("steps", "number", (trial) => trial.iterations, String),
      objective: numberField("objective", "number", (trial) => trial.objective, measure),
      duration: numberField("duration", "duration", (trial) => trial.held, duration),
      stepTime: numberField("step_time", "duration", (trial) => trial.meanStep, duration),
    };
    this.phases = run.phases.map((phase) =>
      numberField(phase, "duration", (trial) => trial.seconds[phase], duration),
    );
    const builtIn = [...Object.values(this.own), ...this.phases];
    const taken = new Set(builtIn.map((field) => field.name));
    /** @param {string} key */
    const nameOf = (key) => (taken.has(key) || /^(config\.|-|$)/.test(key) ? `config.${key}` : key);
    this.varying = run.configKeys.map((key, i) =>
      configField(
        nameOf(key),
        run.trials.map((trial) => trial.config[i]),
      ),
    );
    this.shared = run.sharedConfig.map(([key, value]) => configField(nameOf(key), [value]));
    this.all = [...builtIn, ...this.varying, ...this.shared];
  }

  /** @param {string} name */
  named(name) {
    const config = [...this.varying, ...this.shared];
    return (
      this.all.find((field) => field.name === name) ??
      config.find((field) => `config.${field.name}` === name) ??
      (name === this.run.metric ? this.own.objective : undefined)
    );
  }

  /** @param {Trial} trial In lower case, its own values that are text. A bare word is sought in it. */
  searchText(trial) {
    this.#searchTexts[trial.index] ??= [
      trial.id,
      trial.status,
      this.own.marks.texts(trial).join("\n"),
      trial.attempts.map((attempt) => attempt.node).join("\n"),
      trial.crashes.map(({ type, message }) => `${type}\n${message}`).join("\n"),
      trial.config.join("\n"),
    ]
      .join("\n")
      .toLowerCase();
    return this.#searchTexts[trial.index];
  }
}

/** @param {string} name @param {(trial: Trial) => string[]} texts @returns {Field} */
const textField = (name, texts) => ({
  name,
  kind: "text",
  number: () => NaN,
  texts,
  shown: (trial) => [...new Set(texts(trial))].join(", "),
});

/**
 * @param {string} name
 * @param {Field["kind"]} kind
 * @param {(trial: Trial) => number | null} read
 * @param {(value: number) => string} show
 * @returns {Field}
 */
const numberField = (name, kind, read, show) => ({
  name,
  kind,
  number: (trial) => read(trial) ?? NaN,
  texts: (trial) => (read(trial) === null ? [] : [String(read(trial))]),
  shown(trial) {
    const value = read(trial);
    return value === null || (kind === "duration" && !value) ? "–" : show(value);
  },
});

/**
 * @param {string} name
 * @param {(string | null)[]} values One for each trial, or one that all share.
 * @returns {Field}
 */
function configField(name, values) {
  const numbers = values.map(numberIn);
  /** @param {Trial} trial */
  const at = (trial) => (values.length === 1 ? 0 : trial.index);
  return {
    name,
    kind: numbers.some(Number.isFinite) ? "mixed" : "text",
    number: (trial) => numbers[at(trial)],
    texts(trial) {
      const text = values[at(trial)];
      return text === null ? [] : [text];
    },
    shown(trial) {
      const [text, value] = [values[at(trial)], numbers[at(trial)]];
      const isLong = text !== null && text.length > MAX_EXACT_LENGTH && !Number.isInteger(value);
      return isLong && Number.isFinite(value) ? measure(value) : (text ?? "–");
    },
  };
}
