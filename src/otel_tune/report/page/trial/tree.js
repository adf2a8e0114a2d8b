// Which processes worked for a trial, and what is known of their stacks.

/** @param {Process} process */
export const processId = ({ pid, host }) => `${pid}@${host}`;

/** @param {Trial} trial @param {number} time The latest attempt to have begun before it. */
export const attemptAt = ({ attempts }, time) => attempts.findLast(({ start }) => start < time);

/** @param {Finding} finding Whether a trial's own processes stand still, and not the run around it. */
export const isStall = ({ kind }) => kind === "trial_stalled" || kind === "nested_starvation";

/** @param {Store} store */
export const chosenProcess = ({ run, trial, state }) =>
  trial && processesOf(run, trial).find((process) => processId(process) === state.process);

/**
 * Its tree, and the processes that only its attempts, its stalls and their findings tell of.
 * @param {Run} run
 * @param {Trial} trial
 */
export function processesOf(run, trial) {
  const rows = (trial.tree?.rows ?? []).map((row) => ({ ...row }));
  /** @param {Process} told */
  const merge = (told) => {
    const known = rows.find((row) => processId(row) === processId(told));
    if (!known) rows.splice(told.depth ? rows.length : 0, 0, told);
    else if (told.stack?.length) known.stack = told.stack;
  };
  /** @param {Attempt | undefined} attempt @param {Frame[]} [stack] */
  const mergeOwn = (attempt, stack) => {
    if (!attempt?.pid) return;
    merge({
      depth: 0,
      title: "trial process",
      scope: "trial",
      host: attempt.host,
      pid: attempt.pid,
      stack,
    });
  };
  /** @param {ChildStack[]} children @param {string} host */
  const mergeChildren = (children, host) => {
    for (const { pid, name, stack } of children) {
      merge({ depth: 1, title: `child ${name}`, scope: "children", host, pid, stack });
    }
  };

  mergeOwn(trial.attempts.at(-1));
  for (const stall of trial.stalls) {
    const attempt = attemptAt(trial, stall.end);
    mergeOwn(attempt, stall.heldUpBy ? undefined : stall.stack);
    const holder = rows.find(({ title }) => title === stall.heldUpBy);
    if (holder && !holder.stack) holder.stack = stall.stack;
    mergeChildren(stall.children, holder?.host ?? attempt?.host ?? "");
  }
  for (const finding of run.findings.filter(({ trials }) => trials[0] === trial.id)) {
    const { chain, children, heldUpBy, stack, stretch } = finding;
    // A teardown that hangs after a pause is not among the stalls: its trial no longer holds it.
    if (isStall(finding) && !heldUpBy && !trial.stalls.length) {
      mergeOwn(attemptAt(trial, stretch.start), stack);
    }
    chain.forEach((link, depth) => {
      merge({ ...link, depth, isStill: true });
    });
    if (chain.length) mergeChildren(children, chain[chain.length - 1].host);
  }
  return rows;
}
