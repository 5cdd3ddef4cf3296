import { declarePart, z, type OptionsOf } from 'freshet';
import { setTimeout as delay } from 'node:timers/promises';

const period = z
  .int()
  .min(1)
  .max(2 ** 31 - 1);

export const declaration = declarePart({
  name: 'ticks',
  summary:
    'Emits the time in ms, at the start and then after each period. Ticks are logged like any input, so a ' +
    'recovery repeats them. Those missed while the topology was stopped are not made up.',
  options: z.strictObject({
    everyMs: period.describe('The period.'),
    simulatedEveryMs: period.optional().describe('The period under `--simulate`, if it differs.'),
  }),
});

export function ticks(options: OptionsOf<typeof declaration>) {
  return declaration.source<number>(options, ({ everyMs, simulatedEveryMs = everyMs }) => ({
    open(context) {
      const { signal } = context;

      async function tick(): Promise<void> {
        while (!signal.aborted) {
          if (context.full) context.drop('log full');
          else await context.accept(Date.now());
          // The promise rejects only when the source has stopped.
          await delay(context.simulated ? simulatedEveryMs : everyMs, undefined, { signal }).catch(() => {});
        }
      }

      context.setConnected(true);
      void tick();
    },
  }));
}
