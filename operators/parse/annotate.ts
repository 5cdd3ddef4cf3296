import { readFile, stat } from 'node:fs/promises';
import {
  declarePart,
  decodeText,
  emitEach,
  Rejection,
  z,
  type OperatorContext,
  type OperatorSpec,
  type OptionsOf,
} from 'freshet';
import { type Cell, getOwn, loadCsvSplitter, quote } from 'freshet/formats';
import type { Reading, Row } from '../reading.js';
import {
  lookupFromObject,
  lookupFromText,
  numericKeys,
  type Annotation,
  type LookupTable,
} from './lookup-table.js';
import { columnNames, formatOptions, parserOptions } from './options.js';

const MAX_TABLE_BYTES = 64 * 2 ** 20;

type TableObject = Readonly<Record<string, Row['values']>>;

const cell = z.union([z.number(), z.string(), z.boolean(), z.null()]);
const tableObject = z.record(z.string(), z.record(z.string(), cell));

export const declaration = declarePart({
  name: 'annotate',
  summary:
    "Looks each tuple up in a table, and adds its columns to a row's `values` or a reading's `fields`.",
  options: z
    .strictObject({
      table: z
        // Checked but not copied, since a copy would lose a key named __proto__.
        .custom<Uint8Array | string | TableObject>(
          (given) =>
            given instanceof Uint8Array || typeof given === 'string' || tableObject.safeParse(given).success,
          'give the bytes or text of a CSV file, or an object such as { key: { column: value } }',
        )
        .optional()
        .describe('CSV as bytes or text, or an object of keys, each with an object of columns.'),
      file: z.string().optional().describe('In place of `table`: a CSV file on the node that runs the step.'),
      by: z.string().optional().describe('The value or field to look up. Default: the sensor.'),
      keyColumn: z
        .string()
        .optional()
        .describe(
          'The column of the table that holds the keys. Default: the one named as `by` is, or `sensor`, or else the first.',
        ),
      columns: columnNames
        .optional()
        .describe(
          'For a table without a header, as `key,a,b` or `key:a,b`: the names of the columns after the key.',
        ),
      select: columnNames
        .optional()
        .describe(
          'The columns of CSV to add, under these names. The header may have them in any letter case, and must have them all. Default: all but the key, as the header writes them.',
        ),
      onMiss: z
        .enum(['pass', 'drop', 'reject'])
        .default('pass')
        .describe('What becomes of a tuple whose key is not in the table. `pass` leaves it unchanged.'),
      ...formatOptions,
      encoding: parserOptions.shape.encoding,
    })
    .refine(({ table, file }) => (table === undefined) !== (file === undefined), 'give either table or file')
    .refine(
      ({ table, select }) => !select || !tableObject.safeParse(table).success,
      'select is for CSV, and not for an object',
    ),
});

type Options = z.output<typeof declaration.options>;

export function annotate<T extends Row | Reading>(options: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<T, T> => {
    let lookup: LookupTable;
    return {
      async check() {
        // A file is read on the step's node, so one that is absent or bad here is no error.
        const table = await (o.file === undefined ? loadTable(o) : loadTable(o).catch(() => undefined));
        return { addedNames: table ? namesIn(table) : [] };
      },
      implementations: {
        map: {
          load: async () => (lookup = await loadTable(o)),
          build: (ctx) => lookUp(ctx, lookup, o),
        },
      },
    };
  });
}

const namesIn = (lookup: LookupTable): string[] => Object.keys(lookup.values().next().value?.values ?? {});

function lookUp<T extends Row | Reading>(ctx: OperatorContext, lookup: LookupTable, { by, onMiss }: Options) {
  let hasWarned = false;
  let keysOfNumber: Map<number, string[]> | undefined;

  function keyFor(value: Cell | undefined): string | undefined {
    if (typeof value !== 'number') return value?.toString();
    keysOfNumber ??= numericKeys(lookup);
    const [key = String(value), other] = keysOfNumber.get(value) ?? [];
    if (other === undefined) return key;
    throw new Rejection(
      `${quote(by ?? '')} is the number ${value}, which may be the key ${quote(key)} or ${quote(other)}`,
    );
  }

  return emitEach<T, T>((tuple, emit) => {
    const key = keyFor(valueOf(tuple, by));
    const annotation = key === undefined ? undefined : lookup.get(key);
    if (annotation) return emit(annotated(tuple, annotation));

    const miss =
      key === undefined
        ? `${quote(by ?? '')} is missing, so it is not in the table`
        : `${quote(key)} is not in the table`;
    if (onMiss === 'reject') return ctx.reject(miss);
    // A table keyed by the wrong thing would otherwise go unnoticed.
    if (!hasWarned) ctx.warn(`${miss}, whose first key is ${quote(lookup.keys().next().value ?? '')}`);
    hasWarned = true;
    if (onMiss === 'pass') emit(tuple);
    else ctx.drop('not in the table');
  });
}

function valueOf(tuple: Row | Reading, by: string | undefined): Cell | undefined {
  if (by === undefined) return tuple.sensor;
  return getOwn('name' in tuple ? tuple.fields : tuple.values, by);
}

function annotated<T extends Row | Reading>(tuple: T, { values, fields }: Annotation): T {
  if ('name' in tuple) return { ...tuple, fields: { ...tuple.fields, ...fields } };
  return { ...tuple, values: { ...tuple.values, ...values } };
}

async function loadTable(o: Options): Promise<LookupTable> {
  try {
    const table = o.table ?? (await readTableFile(o.file ?? ''));
    if (typeof table !== 'string' && !(table instanceof Uint8Array)) return lookupFromObject(table);
    checkTableSize(table.length);
    const text = typeof table === 'string' ? decodeText(Buffer.from(table)) : decodeText(table, o.encoding);
    if (/^[^\n]*\.[ct]sv$/i.test(text)) throw new Rejection('it is a path: give that as the option "file"');
    return lookupFromText(text, await loadCsvSplitter(), o);
  } catch (cause) {
    throw new Error(`cannot use ${o.file ?? 'the lookup table'}: ${(cause as Error).message}`, { cause });
  }
}

async function readTableFile(path: string): Promise<Uint8Array> {
  checkTableSize((await stat(path)).size);
  return readFile(path);
}

function checkTableSize(bytes: number): void {
  if (bytes > MAX_TABLE_BYTES) throw new Rejection(`it is over ${MAX_TABLE_BYTES / 2 ** 20} MiB`);
}
