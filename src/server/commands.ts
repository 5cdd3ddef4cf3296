// What the command line, and in part the dashboard, may ask of a live `run` or `serve`.
// `client.ts` sends these, and `http/control.ts` admits them.
import { z } from 'zod';
import { nameSchema } from '../api/options.js';
import { FreshetError } from '../platform/errors.js';
import { settingsSchema } from './config.js';
import { stateOf } from './http/state.js';
import type { JobManager } from './job-manager.js';
import type { Job } from './job/job.js';
import { summaryOf } from './job/status.js';

export interface Command<Target, Argument = unknown, Result = unknown> {
  schema: z.ZodType<Argument>;
  run(this: void, target: Target, argument: Argument, manager: JobManager): Result | Promise<Result>;
  maxBytes: number;
}

const command = <Target, Argument, Result>(
  schema: z.ZodType<Argument>,
  run: Command<Target, Argument, Result>['run'],
  maxBytes = 2 ** 20,
): Command<Target, Argument, Result> => ({ schema, run, maxBytes });

const MAX_UPLOAD_BYTES = 128 * 2 ** 20;

const nothing = z.strictObject({});
const readyWithinMs = z.number().positive().max(86_400_000).optional();

const letterFilter = z
  .strictObject({
    steps: z.array(z.string()),
    ids: z.array(z.int()),
    from: z.number(),
    to: z.number(),
    kind: z.string(),
    lastId: z.int(),
  })
  .partial();

const stateListing = z.strictObject({
  step: z.string(),
  prefix: z.string().optional(),
  cursor: z.string().optional(),
});

const upload = z.strictObject({
  source: z.string(),
  bundle: z.object({
    file: z.string(),
    code: z.string(),
    sourceMap: z.string().optional(),
    externals: z.array(z.string()),
    entries: z.record(z.string(), z.string()).optional(),
  }),
  settings: settingsSchema,
  fresh: z.boolean().optional(),
  discard: z.array(nameSchema).optional(),
  readyWithinMs,
});

export type Upload = z.output<typeof upload>;

/** `POST /topologies/NAME/api/control/COMMAND`. The message of a `FreshetError` is sent to the caller. */
export const JOB_COMMANDS = {
  replayLetters: command(letterFilter, (job: Job, filter) => job.coordinator.commands.replayLetters(filter)),
  purgeLetters: command(letterFilter, (job: Job, filter) => job.coordinator.commands.purgeLetters(filter)),
  getState: command(z.strictObject({ step: z.string(), key: z.string() }), async (job: Job, { step, key }) =>
    (await stateOf(job)).get(step, key),
  ),
  listState: command(stateListing, async (job: Job, { step, ...page }) =>
    (await stateOf(job)).list(step, page),
  ),
  stop: command(nothing, (job: Job) => job.stop().then(() => summaryOf(job.status()))),
  rollback: command(z.strictObject({ withState: z.boolean(), readyWithinMs }), (job: Job, how, manager) =>
    manager.rollback(job, how),
  ),
};

/** `POST /api/control/COMMAND`. */
export const SERVER_COMMANDS = {
  deploy: command(upload, (manager: JobManager, file) => manager.deploy(file), MAX_UPLOAD_BYTES),
  start: command(z.strictObject({ name: z.string().optional() }), (manager: JobManager, { name }) =>
    manager.start(name),
  ),
  remove: command(
    z.strictObject({ name: z.string().optional(), deleteData: z.boolean() }),
    (manager: JobManager, what) => manager.remove(what.name, what),
  ),
  shutdown: command(nothing, (manager: JobManager) => {
    manager.stopRequest.abort();
    return { pid: process.pid };
  }),
};

export function runCommand<Target>(
  { schema, run }: Command<Target>,
  target: Target,
  argument: unknown,
  manager: JobManager,
): unknown {
  const { data, error } = schema.safeParse(argument);
  if (error) throw new FreshetError(z.prettifyError(error));
  return run(target, data, manager);
}
