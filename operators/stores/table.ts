import { join } from 'node:path';
import { openTableStore, z, type StepContext, type TableStore } from 'freshet';
import type { Row } from '../reading.js';

const SIMULATED = 'simulated_';
/** With the prefix, a name of this length reaches PostgreSQL's limit on identifiers. */
const MAX_NAME_BYTES = 53;

export const tableOptions = {
  url: z
    .string()
    .min(1)
    .optional()
    .describe(
      'A folder or a `postgres:` URL. Default: `FRESHET_TABLES`, or else `stores/tables` on the node',
    ),
  table: z
    .string()
    .regex(/^\P{Cc}+$/u, 'must be printable text')
    .refine((name) => Buffer.byteLength(name) <= MAX_NAME_BYTES, `may have at most ${MAX_NAME_BYTES} bytes`)
    .describe("The table's name, which topologies share. It is made when first used"),
};

interface TableOptions {
  url?: string;
  table: string;
}

export function openTable({ url = process.env.FRESHET_TABLES, table }: TableOptions, ctx: StepContext) {
  // A simulation has its own `storeDir`. Any other store is shared with live runs, so it needs a separate name there.
  return openTableStore<Row>(
    url || join(ctx.storeDir, 'tables'),
    url && ctx.simulated ? SIMULATED + table : table,
  );
}

/** For an operator: opens the table when first asked, tries again after a failure, and closes it at the end. */
export function tableOnDemand(options: TableOptions, ctx: StepContext): () => Promise<TableStore<Row>> {
  let opened: Promise<TableStore<Row>> | undefined;
  ctx.signal.addEventListener(
    'abort',
    () => void opened?.then((table) => table.close()).catch(() => undefined),
  );
  return async () => {
    ctx.signal.throwIfAborted();
    return (opened ??= openTable(options, ctx).catch((error: unknown) => {
      opened = undefined;
      throw error;
    }));
  };
}
