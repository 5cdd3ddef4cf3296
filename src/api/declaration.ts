import type { z } from 'zod';
import { messageOf } from '../platform/errors.js';
import { defineOperator, defineSink, defineSource } from './parts.js';
import type { Operator, OperatorSpec, Sink, SinkSpec, Source, SourceSpec } from './parts.js';

/** Replaces a part with bad options, so that the builder can report the problem with the step's name. */
export class InvalidPart {
  constructor(readonly problem: string) {}
}

export function describeIssues(error: z.ZodError): string {
  return error.issues
    .map(({ path, message }) => (path.length ? `${path.join('.')}: ${message}` : message))
    .join('; ');
}

/**
 * A part's name, summary and options schema. `operator`, `source` and `sink` check the given options against the schema
 * and pass them to `create`. The reference page is generated from the same declaration.
 */
export class Declaration<Schema extends z.ZodType = z.ZodType> {
  constructor(
    readonly name: string,
    readonly summary: string,
    readonly options: Schema,
  ) {}

  operator<I, O, S = unknown>(
    given: unknown,
    create: (options: z.output<Schema>) => OperatorSpec<I, O, S>,
  ): Operator<I, O> {
    return this.checked(given, (options) => defineOperator(this.name, create(options)));
  }

  source<T>(given: unknown, create: (options: z.output<Schema>) => SourceSpec<T>): Source<T> {
    return this.checked(given, (options) => defineSource(this.name, create(options)));
  }

  sink<T>(given: unknown, create: (options: z.output<Schema>) => SinkSpec<T>): Sink<T> {
    return this.checked(given, (options) => defineSink(this.name, create(options)));
  }

  private checked<Part>(given: unknown, create: (options: z.output<Schema>) => Part): Part {
    const result = this.options.safeParse(given ?? {});
    if (!result.success) {
      return new InvalidPart(`bad option of ${this.name}: ${describeIssues(result.error)}`) as Part;
    }
    try {
      return create(result.data);
    } catch (error) {
      return new InvalidPart(`${this.name}: ${messageOf(error)}`) as Part;
    }
  }
}

/** Declares a reusable source, operator or sink whose options are checked by a zod schema. */
export function declarePart<Schema extends z.ZodType>(about: {
  name: string;
  summary: string;
  options: Schema;
}): Declaration<Schema> {
  return new Declaration(about.name, about.summary, about.options);
}

/** The options that a declared part's function takes. */
export type OptionsOf<D extends Declaration> = z.input<D['options']>;
