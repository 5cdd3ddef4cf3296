// Governor: follow the quickest route from the source to the cloud, keep non-blocking operators near the
// source, and put blocking ones and sinks in the cloud. An iteration is one operator placed.
import type { Attempt, Outcome } from '../attempt.js';
import { placeBest, placePinned } from '../greedy.js';
import type { Model, Vertex } from '../model.js';

/** The device called "cloud", or else the first of those that can run the most operators. */
function cloudOf({ devices, operators }: Model): number {
  const guests = devices.map((_, device) => operators.filter(({ firstOn }) => firstOn[device]! >= 0).length);
  const named = devices.indexOf('cloud');
  return guests[named] ? named : guests.indexOf(Math.max(...guests));
}

export function governor(attempt: Attempt): Outcome {
  const { model } = attempt;
  const routes = model.network.routesFor(0);
  const toCloud = routes.from(cloudOf(model));
  const draft = placePinned(attempt.newDraft());
  const belongsInCloud = ({ blocking, inputs, outputs }: Vertex): boolean =>
    outputs.length === 0 || (blocking ?? inputs.length > 1);

  for (const operator of model.operators) {
    attempt.iterations++;
    if (draft.isPlaced(operator)) continue;
    if (operator.inputs.length === 0) {
      placeBest(draft, operator, ({ cost }) => cost);
    } else if (belongsInCloud(operator)) {
      placeBest(draft, operator, ({ device }) => toCloud[device]!);
    } else {
      const upstream = draft.deviceOf(operator.inputs[0]!.from);
      const fromUpstream = routes.from(upstream);
      // Any device on the route comes before any off it, and among those on it, the earliest.
      placeBest(draft, operator, ({ device }) => {
        const detour = fromUpstream[device]! + toCloud[device]! - toCloud[upstream]!;
        return detour > 1e-9 ? toCloud[upstream]! + detour : fromUpstream[device]!;
      });
    }
  }
  attempt.offer(draft);
  return { untried: 0 };
}
