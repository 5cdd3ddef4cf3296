// The options that csvParse and annotate share.
import { z } from 'freshet';

export const columnNames = z
  .array(z.string().min(1))
  .min(1)
  .refine((names) => new Set(names).size === names.length, 'a name is given twice')
  .readonly();

export const formatOptions = {
  delimiter: z
    .string()
    .regex(/^[^"\r\n]$/, 'give one character, other than a quote or a line end')
    .optional()
    .describe('The cell separator. Default: whichever of comma, semicolon, tab and `|` fits.'),
  decimal: z
    .enum(['.', ','])
    .optional()
    .describe('The decimal mark. Default: the one that the numbers show.'),
};
