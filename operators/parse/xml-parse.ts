import { declarePart, decodeText, Rejection, type OperatorSpec, type OptionsOf } from 'freshet';
import {
  checkSize,
  type ParseOptions,
  readPlain,
  timeFrame,
  withChosenTime,
  withoutPadding,
} from 'freshet/formats';
import type { Message, Reading } from '../reading.js';
import { readingsOf } from './readings-of.js';
import { parserOptions } from './sender.js';
import { loadXmlReader, type XmlReader } from './xml.js';

export const declaration = declarePart({
  name: 'xmlParse',
  summary:
    'Turns each XML message into readings: one for each text and attribute, named by its path below the root. Entities are not expanded.',
  options: parserOptions,
});

export function xmlParse(options?: OptionsOf<typeof declaration>) {
  return declaration.operator(options, ({ sensorField, ...rules }): OperatorSpec<Message, Reading> => {
    let readXml: XmlReader;

    function parse(payload: Uint8Array, idFields: readonly string[], options: ParseOptions) {
      checkSize(payload);
      const text = withoutPadding(decodeText(payload, options.encoding));
      if (text === '') return [];
      if (!text.startsWith('<')) throw new Rejection('payload is not XML');
      return withChosenTime(readPlain(readXml(text), timeFrame(options), { idFields }), options);
    }

    return {
      implementations: {
        tree: {
          load: async () => (readXml = await loadXmlReader()),
          build: (ctx) =>
            readingsOf(ctx, sensorField, (payload, idFields) =>
              parse(payload, idFields, { now: ctx.arrival, ...rules }),
            ),
        },
      },
    };
  });
}
