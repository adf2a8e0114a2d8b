// What the page's modules share. The data is made by `report/page_*.py`, and `run/load.js` unpacks
// it. Times are seconds since the run began.

interface Stretch {
  start: number;
  end: number;
}

interface Frame {
  function: string;
  file: string;
  line: number;
  is_users: boolean;
  source?: string;
}

interface Run {
  name: string;
  runId: string;
  status: string;
  startedUnix: number;
  seconds: number;
  headline: string;
  failure: { message: string; traceback: string } | null;
  facts: Record<string, string>;
  usage: { resource: string | null; whole: string; seconds: Record<string, number> };
  goodput: { whole: string; parts: GoodputPart[] } | null;
  metric: string;
  objective: { mode: "min" | "max" | null; best: string | null; summary: string | null };
  estimates:
    | { replay: string; caveats: string[]; changes: Estimate[]; sizes: Estimate[] }
    | { whyNone: string };
  findings: Finding[];
  actions: Action[];
  actionCount: number;
  trials: Trial[];
  trialsById: Map<string, Trial>;
  phases: string[];
  statuses: string[];
  /** How many to a second, where times are packed as integers. */
  ticks: number;
  /** The keys whose values differ between trials. */
  /** Whether `Trial.pace` is of first steps, as it is where most trials took no other. */
  comparesFirstSteps: boolean;
  configKeys: string[];
  sharedConfig: [key: string, value: string][];
  nodes: Record<string, { host: string; name: string }>;
  driver: { calls: [start: number, end: number, name: string][]; culprits: Culprit[] };
  profile: RunProfile | null;
  moments: Moment[];
  trace: string;
  links: Record<string, string>;
  thinned: string[];
}

interface GoodputPart {
  use: string;
  title: string;
  share: number;
  /** Rounded so that the parts add up to 100. */
  percent: number;
}

interface Estimate {
  title: string;
  /** Those of `otel-tune whatif` that ask for it. Empty for the run as recorded. */
  options: string;
  /** The kind of finding that it does away with. */
  removes: string | null;
  seconds: number;
  secondsChange: string;
  /** In seconds of the whole cluster's `Run.usage.resource`, of which it has `size`. */
  cost: number;
  costChange: string;
  size: number;
  concurrency: number;
  notes: string[];
}

interface Finding {
  id: string;
  kind: string;
  severity: "critical" | "warning" | "note";
  summary: string;
  advice: string;
  lost: number;
  trials: string[];
  stack: Frame[];
  standsStill: boolean;
  isPast: boolean;
  children: ChildStack[];
  heldUpBy: string | null;
  chain: ChainLink[];
  ranks: { title: string; where: string }[];
  stretch: Stretch;
}

interface ChainLink {
  title: string;
  host: string;
  pid: number;
  address: string;
  where: string;
  stack: Frame[];
}

interface ChildStack {
  pid: number;
  name: string;
  stack: Frame[];
}

interface Action {
  at: number;
  summary: string;
  stacks: { caption: string; stack: Frame[] }[];
}

interface Culprit {
  name: string;
  work: string;
  calls: number;
  seconds: number;
  longest: number;
  estimated: boolean;
}

interface Moment extends Stretch {
  statuses: number[];
  reserved: number;
  /** By other jobs, or for a trial that the driver has yet to start. */
  otherwiseUsed: number;
  total: number;
  busy: number;
  backlog: number;
}

interface Trial {
  id: string;
  /** Its place in `Run.trials`. */
  index: number;
  status: string;
  iterations: number;
  /** Its latest finite value, which came at `objectiveAt`. */
  objective: number | null;
  objectiveAt: number;
  curve: { iterations: number[]; values: number[] };
  diverged: { at: number | null; how: string } | null;
  /** How much of `Run.usage.resource` it holds while it runs. */
  weight: number;
  /** In the order of `Run.configKeys`. Null where it lacks the key. */
  config: (string | null)[];
  seconds: Record<string, number>;
  /** For how long it held resources. */
  held: number;
  /** Those seconds with the stalled ones apart. Null if it never stalled. */
  uses: Record<string, number> | null;
  meanStep: number | null;
  /** The mean of the steps that trials are compared by: first ones, or all others. */
  pace: number | null;
  longestStep: number;
  blocks: Block[];
  attempts: Attempt[];
  attemptCount: number;
  crashes: Crash[];
  stalls: Stall[];
  trace: string | null;
  tree?: { count: number; rows: Process[] };
  profile?: Profile;
}

/** A trial as it is in the file. */
interface PackedTrial extends Omit<Trial, "seconds" | "blocks"> {
  seconds: number[];
  blocks: [start: number, length: number, steps: number, phaseOrMix: number | number[]][];
}

interface Block extends Stretch {
  steps: number;
  /** Null for a merged block, whose `mix` has its seconds in each of `Run.phases`. */
  phase: string | null;
  mix: number[] | null;
}

interface Attempt extends Stretch {
  nodeId: string | null;
  /** The host's name, and more where one host has several nodes. */
  node: string;
  host: string;
  pid: number | null;
  reused: boolean;
  outcome: string;
}

interface Crash {
  at: number;
  type: string;
  message: string;
  traceback: string;
  times: number;
}

interface Stall extends Stretch {
  outcome: string;
  heldUpBy: string | null;
  stack: Frame[];
  children: ChildStack[];
  native: string[];
}

interface Process {
  depth: number;
  title: string;
  host: string;
  pid: number;
  /** The scope of the profile that has its samples, if any does. */
  scope?: string | null;
  cpu?: string;
  memory?: string;
  gpu?: string;
  doing?: string;
  isStill?: boolean;
  stack?: Frame[];
}

type PackedPlace = [
  scope: string,
  category: string,
  samples: number,
  ticks: number,
  running: number,
  waited: number,
  stage?: string,
  stack?: number[],
  blamed?: number | null,
];

interface Profile {
  places?: PackedPlace[];
  /** In place of `places`, where the stacks are left out. */
  totals?: PackedPlace[];
  sections?: [name: string, ticks: number][];
  sectionCount?: number;
}

interface RunProfile extends Profile {
  frames: [name: string, file: number, line: number, isUsers: boolean][];
  files: string[];
  enoughSamples: number;
  usesAccelerator: boolean;
}

interface ProfileFrame extends Frame {
  /** The same for all lines of one function. */
  key: string;
  package?: string;
}

interface Place {
  scope: string;
  category: string;
  stage: string;
  samples: number;
  seconds: number;
  running: number;
  waited: number;
  stack: ProfileFrame[];
  blamed?: ProfileFrame;
}

/** Something about a trial that can be filtered by, sorted by and exported. */
interface Field {
  /** As it is typed in the filter. */
  name: string;
  /** A config's values are `mixed` if some are numbers. */
  kind: "text" | "number" | "mixed" | "duration";
  /** NaN if it has none. */
  number(trial: Trial): number;
  /** In full. There may be several, as of nodes, or none. */
  texts(trial: Trial): string[];
  /** As the page shows it. */
  shown(trial: Trial): string;
}

type Share = [use: string, share: number, seconds: number];
type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | ((event: never) => unknown)>;
type TagOf<Selector> = Selector extends `${infer Tag}.${string}` ? Tag : Selector;
type ElementOf<Selector> =
  TagOf<Selector> extends keyof HTMLElementTagNameMap
    ? HTMLElementTagNameMap[TagOf<Selector>]
    : HTMLElement;

type State = import("./run/address.js").State;
type Store = import("./run/store.js").Store;
