import { declarePart, type OperatorSpec, type OptionsOf } from 'freshet';
import type { parseParts } from 'freshet/formats';
import type { Message, Reading } from '../reading.js';
import { parserOptions } from './options.js';
import { readingsOf } from './readings-of.js';
import { loadXmlParser } from './xml.js';

export const declaration = declarePart({
  name: 'xmlParse',
  summary:
    'Turns each XML message into readings: one for each text and attribute, named by its path below the root. Entities are not expanded.',
  options: parserOptions,
});

export function xmlParse(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, (o): OperatorSpec<Message, Reading> => {
    let parse: typeof parseParts;
    return {
      implementations: {
        tree: {
          load: async () => (parse = await loadXmlParser()),
          build: (ctx) => readingsOf(ctx, o, parse),
        },
      },
    };
  });
}
