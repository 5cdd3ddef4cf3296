import { declarePart, emitEach, Rejection, z, type Operator, type OperatorContext } from 'freshet';
import { parseJson, payloadText } from 'freshet/formats';
import { pipe, type OperatorFunction } from 'rxjs';
import { callback } from '../options.js';
import type { Message } from '../reading.js';
import { parserOptions } from './options.js';

/** A reason names no more problems than this, and cuts each to this length, since they may quote the payload. */
const SHOWN = { issues: 3, characters: 200 };

/** The part of the Standard Schema interface (standardschema.dev) that is used here. */
export interface Schema<Output> {
  readonly '~standard': {
    readonly validate: (value: unknown) => Validated<Output> | Promise<Validated<Output>>;
  };
}

type Validated<Output> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly Issue[] };

interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export interface JsonParseOptions<Parsed, Output> {
  map?: (value: Parsed, message: Message & { time: number }) => Output;
  encoding?: string;
}

const isSchema = (given: unknown): boolean =>
  typeof (given as Partial<Schema<unknown>> | undefined)?.['~standard']?.validate === 'function';

export const declaration = declarePart({
  name: 'jsonParse',
  summary: 'Turns each JSON message into your own object, checked and typed by a schema.',
  options: z.strictObject({
    schema: z
      .custom<Schema<unknown>>(isSchema, 'expected a schema of zod 3.24 or later, or another Standard Schema')
      .describe(
        'The first argument: a schema of zod, or of another library with the Standard Schema interface.',
      ),
    map: callback()
      .optional()
      .describe(
        '`(value, { topic, fields, time }) => result`, to add what the message tells. `time` is its arrival.',
      ),
    encoding: parserOptions.shape.encoding,
  }),
});

export function jsonParse<Parsed, Output = Parsed>(
  schema: Schema<Parsed>,
  options: JsonParseOptions<Parsed, Output> = {},
): Operator<Message, NoInfer<Output>> {
  return declaration.operator({ ...options, schema }, () => ({
    implementations: { json: (ctx) => parse(ctx, schema, options) },
  }));
}

function parse<Parsed, Output>(
  ctx: OperatorContext,
  schema: Schema<Parsed>,
  { map, encoding }: JsonParseOptions<Parsed, Output>,
): OperatorFunction<Message, Output> {
  interface Document {
    json: unknown;
    message: Message & { time: number };
  }

  function read(message: Message, emit: (document: Document) => void): void {
    const text = payloadText(message.payload, encoding);
    // Clearing a retained message sends an empty one.
    if (text === '') return ctx.drop('empty');
    emit({ json: parseJson(text).value, message: { ...message, time: ctx.arrival } });
  }

  // Any schema may answer with a promise. zod does so for one that is otherwise synchronous, when its code throws.
  async function validate({ json, message }: Document): Promise<Output> {
    const result = await schema['~standard'].validate(json);
    if (result.issues) throw new Rejection(`payload does not fit the schema: ${describe(result.issues)}`);
    return map ? map(result.value, message) : (result.value as unknown as Output);
  }

  return pipe(emitEach(read), ctx.async(validate, { concurrency: 64 }));
}

function describe(issues: readonly Issue[]): string {
  const shown = issues.slice(0, SHOWN.issues).map(({ path = [], message }) => {
    const where = path.map((part) => String(typeof part === 'object' ? part.key : part)).join('.');
    return (where ? `${where}: ${message}` : message).slice(0, SHOWN.characters);
  });
  if (issues.length > shown.length) shown.push(`and ${issues.length - shown.length} more`);
  return shown.join('; ');
}
