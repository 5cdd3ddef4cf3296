// Errors for too little capacity.
import { withSlack, type Draft } from './draft.js';
import { excessOf } from './evaluate.js';
import { quote, quoteSome } from './fields.js';
import { hostsOf, type Config, type Model, type Vertex } from './model.js';
import { PlanningError } from './problem.js';

const figure = (amount: number): number => Number(amount.toPrecision(10));

/** Throws if, without any search, there is plainly no room for one operator, for a group with the same devices, or for all. */
export function checkCapacity(model: Model): void {
  if (model.resources.length === 0) return;
  const byHosts = new Map<string, Vertex[]>();
  for (const operator of model.operators) {
    checkFitsAlone(model, operator);
    const key = operator.firstOn.includes(-1) ? hostsOf([operator]).join() : 'all';
    byHosts.set(key, [...(byHosts.get(key) ?? []), operator]);
  }
  for (const group of [...byHosts.values(), model.operators]) checkFitTogether(model, group);
}

/** Explains a search that found no plan, by what is over its limit in the `nearest` miss. */
export function noPlanFits(nearest: Draft, isProven: boolean): PlanningError {
  const { operators, devices } = nearest.model;
  const [first] = excessOf(nearest).map((excess) => {
    const over = `${figure(excess.used)} ${excess.resource}, and it has ${excess.capacity}`;
    if ('link' in excess)
      return `the link from ${quote(excess.link.from)} to ${quote(excess.link.to)} needs ${over}`;
    const hosted = operators.filter((operator) => devices[nearest.deviceOf(operator)] === excess.device);
    return `device ${quote(excess.device)} (with ${quoteSome(hosted.map(({ id }) => id))}) needs ${over}`;
  });
  const summary = isProven
    ? 'too little capacity: no placement fits'
    : 'no placement that fits the capacities was found, though one may exist';
  return new PlanningError(`${summary}. In the nearest miss, ${first}`, isProven ? 'capacity' : 'limit');
}

function checkFitsAlone({ devices, resources, capacity }: Model, { id, configs }: Vertex): void {
  const has = (device: number, r: number): number => capacity[device * resources.length + r]!;
  const lacking = ({ device, load }: Config): number =>
    load.findIndex((need, r) => need > withSlack(has(device, r)));
  if (configs.some((config) => lacking(config) === -1)) return;
  const { device, load } = configs[0]!;
  const r = lacking(configs[0]!);
  throw new PlanningError(
    `too little capacity: operator ${quote(id)} fits on none of its devices ` +
      `(it needs ${load[r]} ${resources[r]} on ${quote(devices[device]!)}, which has ${has(device, r)})`,
    'capacity',
  );
}

function checkFitTogether({ devices, resources, capacity }: Model, group: Vertex[]): void {
  const hosts = hostsOf(group);
  resources.forEach((resource, r) => {
    const least = ({ configs }: Vertex): number =>
      configs.reduce((min, c) => Math.min(min, c.load[r]!), Infinity);
    const needed = group.reduce((sum, operator) => sum + least(operator), 0);
    const offered = hosts.reduce((sum, device) => sum + capacity[device * resources.length + r]!, 0);
    if (needed <= withSlack(offered)) return;
    throw new PlanningError(
      `too little capacity: operators ${quoteSome(group.map(({ id }) => id))} need ${figure(needed)} ${resource}, ` +
        `and there is ${figure(offered)} on ${quoteSome(hosts.map((device) => devices[device]!))}`,
      'capacity',
    );
  });
}
