// Random small problems, and their optima by brute force that shares no code with the planner.
import fc from 'fast-check';

const range = (length) => Array.from({ length }, (_, index) => index);
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined, freq: 2 });
const time = fc.integer({ min: 0, max: 60 }).map((tenths) => tenths / 10);
const factor = maybe(fc.constantFrom(0, 0.1, 0.5, 3));
const resources = (max) => fc.record({ cpu: fc.nat(max), ram: fc.nat(max) }, { requiredKeys: [] });
const distinct = (key) => (items) => [...new Map(items.map((item) => [key(item), item])).values()];

/** Several sources and sinks, routers, capacities, implementations, tuple sizes, weights and hop costs. */
export const problems = fc
  .tuple(fc.integer({ min: 1, max: 4 }), fc.integer({ min: 1, max: 5 }))
  .chain(([devices, operators]) => {
    const device = fc.nat(devices - 1).map((index) => `d${index}`);
    const link = (from, to) =>
      fc.record({ from, to, latency: time, bandwidth: maybe(fc.integer({ min: 1, max: 5 })) });
    const configuration = fc.record({
      device,
      implementation: fc.constantFrom('a', 'b'),
      cost: time,
      outputFactor: factor,
      load: maybe(resources(6)),
    });
    const edge = fc.record({
      ends: fc.tuple(fc.nat(operators - 1), fc.nat(operators - 1)).map((ends) => ends.toSorted()),
      bytes: maybe(fc.nat(8)),
      weight: factor,
      hopCost: maybe(time),
    });
    return fc.record({
      devices: fc.tuple(
        ...range(devices).map((index) =>
          fc.record({ id: fc.constant(`d${index}`), capacity: maybe(resources(14)) }),
        ),
      ),
      links: fc
        .tuple(
          fc.tuple(
            ...range(devices - 1).map((index) =>
              link(
                fc.constant(`d${index + 1}`),
                fc.nat(index).map((to) => `d${to}`),
              ),
            ),
          ),
          fc.array(link(device, device), { maxLength: 2 }),
        )
        .map((groups) => groups.flat()),
      operators: fc.tuple(
        ...range(operators).map((index) =>
          fc.record({
            id: fc.constant(`o${index}`),
            load: maybe(resources(6)),
            weight: factor,
            costs: fc.dictionary(device, time, { minKeys: 1, maxKeys: devices }),
            configurations: fc
              .array(configuration, { maxLength: 2 })
              .map(distinct((c) => c.device + c.implementation)),
          }),
        ),
      ),
      edges: fc
        .array(edge, { maxLength: 10, size: 'max' })
        .map(distinct(({ ends }) => ends.join()))
        .map((edges) =>
          edges
            .filter(({ ends }) => ends[0] < ends[1])
            .map(({ ends, ...rest }) => ({ from: `o${ends[0]}`, to: `o${ends[1]}`, ...rest })),
        ),
    });
  });

/** Some of these name what is not there, or break the problem. */
export const changes = fc.oneof(
  fc.record({ scale: fc.nat(4).map((index) => `o${index}`), by: fc.constantFrom(0, 0.1, 0.5, 2, 10) }),
  fc.record({ leave: fc.constantFrom('d0', 'd1', 'd2', 'd3', 'new') }),
  fc.record({
    join: fc.constant('new'),
    links: fc.array(fc.record({ from: fc.constant('new'), to: fc.constantFrom('d0', 'd1'), latency: time }), {
      minLength: 1,
      maxLength: 2,
    }),
    costs: fc.dictionary(fc.constantFrom('o0', 'o1', 'o2'), time),
  }),
);

function travelTimes({ devices, links, direct }, bytes) {
  const ids = devices.map(({ id }) => id);
  const times = Object.fromEntries(
    ids.map((a) => [a, Object.fromEntries(ids.map((b) => [b, a === b ? 0 : Infinity]))]),
  );
  for (const { from, to, latency, bandwidth = Infinity } of links) {
    times[from][to] = times[to][from] = Math.min(times[from][to], latency + bytes / bandwidth);
  }
  for (const via of direct ? [] : ids)
    for (const a of ids)
      for (const b of ids) times[a][b] = Math.min(times[a][b], times[a][via] + times[via][b]);
  return times;
}

/** `Infinity` if nothing fits. */
export function optimum(problem, aggregate) {
  const combine = (values) => values.reduce((a, b) => (aggregate === 'max' ? Math.max(a, b) : a + b), 0);
  const weigh = (time, weight) => (aggregate === 'max' ? time : time * weight);
  const { edges, operators } = problem;
  const tables = new Map();
  const timesFor = (bytes) => tables.get(bytes) ?? tables.set(bytes, travelTimes(problem, bytes)).get(bytes);
  const isSink = (id) => edges.every(({ from }) => from !== id);
  const fits = (chosen) =>
    problem.devices.every(({ id, capacity = {} }) =>
      Object.entries(capacity).every(
        ([resource, limit]) =>
          chosen.reduce((sum, c) => sum + (c.device === id ? (c.load?.[resource] ?? 0) : 0), 0) <= limit,
      ),
    );
  const search = (placed, [operator, ...rest]) => {
    if (!fits(Object.values(placed))) return Infinity;
    if (!operator)
      return combine(
        operators.map(({ id, weight = isSink(id) ? 1 : 0 }) => weigh(placed[id].arrival, weight)),
      );
    const configs = [
      ...Object.entries(operator.costs).map(([device, cost]) => ({ device, cost })),
      ...(operator.configurations ?? []),
    ];
    const costs = configs.map(({ device, cost, load = operator.load, outputFactor = 1 }) => {
      const inputs = edges
        .filter(({ to }) => to === operator.id)
        .map(({ from, bytes = 0, weight = 1, hopCost = 0 }) => {
          const input = placed[from];
          const travel = timesFor(bytes * input.outputFactor)[input.device][device];
          return weigh(input.arrival + (input.device === device ? 0 : hopCost + travel), weight);
        });
      return search(
        { ...placed, [operator.id]: { device, load, outputFactor, arrival: cost + combine(inputs) } },
        rest,
      );
    });
    return Math.min(...costs);
  };
  return search({}, problem.operators);
}
