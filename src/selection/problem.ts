// A selection problem: pick one option for each task, for the least total latency within every limit.
import { FreshetError } from '../platform/errors.js';

export interface Option {
  id: string;
  latency: number;
  /** By resource. One that is left out is not used. */
  use: ReadonlyMap<string, number>;
}

export interface TaskChoices {
  id: string;
  options: readonly Option[];
}

export interface Problem {
  /** By resource. One that is left out has no limit. */
  limits: ReadonlyMap<string, number>;
  tasks: readonly TaskChoices[];
}

const MAX_TASKS = 5_000;
const MAX_OPTIONS = 200;
const MAX_RESOURCES = 32;
const MAX_AMOUNT = 1e18;

function refuse(culprit: string, fault: string): never {
  throw new FreshetError(`${culprit}: ${fault}`);
}

function checkAmount(culprit: string, what: string, amount: unknown): void {
  if (typeof amount === 'number' && amount >= 0 && amount <= MAX_AMOUNT) return;
  const found = typeof amount === 'number' ? amount : amount === undefined ? 'missing' : 'not a number';
  refuse(culprit, `${what} must be a number from 0 to ${MAX_AMOUNT.toExponential()}, but is ${found}`);
}

function checkIds(culprit: string, what: string, items: readonly { id: string }[], max: number): void {
  if (items.length > max) refuse(culprit, `${items.length} ${what} is over the limit of ${max}`);
  const seen = new Set<string>();
  for (const { id } of items) {
    if (seen.has(id)) refuse(culprit, `two ${what} have the id "${id}"`);
    seen.add(id);
  }
}

export function checkProblem({ limits, tasks }: Problem): void {
  if (limits.size > MAX_RESOURCES)
    refuse('limits', `${limits.size} resources is over the limit of ${MAX_RESOURCES}`);
  for (const [resource, limit] of limits) checkAmount('limits', `"${resource}"`, limit);
  checkIds('the problem', 'tasks', tasks, MAX_TASKS);
  for (const task of tasks) {
    if (task.options.length === 0) refuse(`task "${task.id}"`, 'it has no options');
    checkIds(`task "${task.id}"`, 'options', task.options, MAX_OPTIONS);
    for (const { id, latency, use } of task.options) {
      const culprit = `task "${task.id}", option "${id}"`;
      checkAmount(culprit, '"latency"', latency);
      for (const [resource, amount] of use) checkAmount(culprit, `"${resource}"`, amount);
    }
  }
}

function fieldsOf(culprit: string, value: unknown): Map<string, unknown> {
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    refuse(culprit, 'expected an object');
  return new Map(Object.entries(value));
}

function listIn(culprit: string, fields: Map<string, unknown>, name: string): unknown[] {
  const list = fields.get(name);
  return Array.isArray(list) ? list : refuse(culprit, `"${name}" must be an array`);
}

function idIn(culprit: string, fields: Map<string, unknown>): string {
  const id = fields.get('id');
  return typeof id === 'string' || typeof id === 'number' ? String(id) : refuse(culprit, 'it needs an "id"');
}

/** Reads the JSON form, in which an option's use of each resource stands beside its `id` and `latency`. */
export function parseProblem(json: unknown): Problem {
  const root = fieldsOf('the problem', json);
  const limits = fieldsOf('limits', root.get('limits')) as Map<string, number>;
  if (limits.has('id') || limits.has('latency'))
    refuse('limits', 'a resource cannot be named "id" or "latency"');

  function parseOption(place: string, given: unknown): Option {
    const fields = fieldsOf(place, given);
    const use = new Map([...fields].filter(([name]) => limits.has(name))) as Map<string, number>;
    return { id: idIn(place, fields), latency: fields.get('latency') as number, use };
  }

  const tasks = listIn('the problem', root, 'tasks').map((given, index): TaskChoices => {
    const fields = fieldsOf(`tasks[${index}]`, given);
    const id = idIn(`tasks[${index}]`, fields);
    const options = listIn(`task "${id}"`, fields, 'options');
    return { id, options: options.map((option, n) => parseOption(`task "${id}", options[${n}]`, option)) };
  });
  const problem = { limits, tasks };
  checkProblem(problem);
  return problem;
}
