// What a benchmark's figures do not cover, and input that makes them meaningless.
import type { Topology } from '../../api/graph.js';
import { percent } from '../../coordinator/figures.js';
import { sum } from '../../platform/collections.js';
import { FreshetError } from '../../platform/errors.js';
import type { Status } from '../../protocol/status.js';

/** Shares of a step's input. */
const REJECTED = { noted: 0.01, refused: 0.9 };
const DROPPED_NOTED = 0.2;
/** Fewer tuples than this say little about the rest. */
const MIN_TUPLES = 20;

function countsAt({ tasks, rejected }: Status, step: string) {
  const own = tasks.filter(({ operator }) => operator === step);
  const received = sum(own, (task) => task.received);
  const shareOf = (count: number): number => (received >= MIN_TUPLES ? count / received : 0);
  const reason = rejected.findLast((sample) => sample.step === step)?.reason;
  return {
    received,
    rejected: shareOf(sum(own, ({ failed }) => failed)),
    dropped: shareOf(sum(own, ({ dropped }) => dropped)),
    whyRejected: reason ? `: ${reason}` : '',
    whyDropped: [...new Set(own.flatMap(({ drops }) => Object.keys(drops)))].join(', '),
  };
}

/** Throws if a step rejects nearly all of its input. A step with effects may, since its stores start empty. */
export function checkRejections({ steps }: Topology, status: Status): void {
  for (const step of steps) {
    const { rejected, whyRejected } = countsAt(status, step.name);
    if (rejected < REJECTED.refused || (step.kind === 'operator' && step.operator.effects)) continue;
    throw new FreshetError(
      `only dead letters would be measured, since "${step.name}" rejects ${percent(rejected)} of its input${whyRejected}`,
    );
  }
}

export function notesOn({ steps }: Topology, status: Status): string[] {
  const notes = steps.flatMap(({ name }) => {
    const { rejected, dropped, whyRejected, whyDropped } = countsAt(status, name);
    return [
      ...(rejected >= REJECTED.noted
        ? [`${name} rejected ${percent(rejected)} of its input${whyRejected}`]
        : []),
      ...(dropped >= DROPPED_NOTED
        ? [`${name} dropped ${percent(dropped)} of its input (${whyDropped})`]
        : []),
    ];
  });
  const idle = steps.filter(({ name }) => countsAt(status, name).received === 0);
  const discarded = steps.filter(
    (step) => step.kind === 'sink' && !step.sink.standIn && !idle.includes(step),
  );
  const namesOf = (some: typeof idle): string => some.map(({ name }) => name).join(', ');
  if (idle.length > 0) notes.push(`Not measured, for getting no input: ${namesOf(idle)}`);
  if (discarded.length > 0)
    notes.push(`Not measured, since results were discarded: the writes of ${namesOf(discarded)}`);
  return notes;
}
