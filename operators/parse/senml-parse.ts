import { declarePart, type OperatorSpec, type OptionsOf } from 'freshet';
import { parseParts } from 'freshet/formats';
import type { Message, Reading } from '../reading.js';
import { parserOptions } from './options.js';
import { readingsOf } from './readings-of.js';

export const declaration = declarePart({
  name: 'senmlParse',
  summary: 'Turns each message into its readings. Reads SenML in JSON or CBOR, plain JSON and bare values.',
  options: parserOptions,
});

export function senmlParse(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Message, Reading> => ({
    implementations: { json: (ctx) => readingsOf(ctx, o, parseParts) },
  }));
}
