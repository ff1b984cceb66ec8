import { OperatorError } from '../core/errors.ts';
import { type Endpoint, HttpError } from './endpoint.ts';

export interface Match {
  readonly endpoint: Endpoint;
  readonly params: Readonly<Record<string, string>>;
}

/** One segment of the paths. Every `{name}` at a place shares the `variable` branch. */
class PathBranch {
  readonly literal = new Map<string, PathBranch>();
  variable: PathBranch | undefined;
  readonly endpoints = new Map<string, Endpoint>();
}

const isVariable = (segment: string): boolean => segment.startsWith('{');

/** A trailing slash makes no difference. */
const segmentsOf = (path: string): string[] => path.replace(/\/$/, '').split('/');

function decode(segment: string): string {
  try {
    return segment.includes('%') ? decodeURIComponent(segment) : segment;
  } catch {
    throw new HttpError(400, 'the path has a malformed percent escape');
  }
}

export class PathTable {
  readonly #root = new PathBranch();
  /** What the endpoints' own paths find, since most requests use one just as it is written. */
  readonly #known = new Map<string, readonly Match[]>();

  constructor(endpoints: readonly Endpoint[]) {
    for (const endpoint of endpoints) this.#add(endpoint);
    for (const { path } of endpoints) this.#known.set(path, this.#search(path));
  }

  /** The endpoints at a path, one for each method, with literal segments preferred. */
  find(path: string): readonly Match[] {
    return this.#known.get(path) ?? this.#search(path);
  }

  #search(path: string): Match[] {
    const segments = segmentsOf(path).map(decode);
    let branches = [this.#root];
    for (const segment of segments) {
      const next: PathBranch[] = [];
      for (const { literal, variable } of branches) {
        const exact = literal.get(segment);
        if (exact) next.push(exact);
        if (variable && segment) next.push(variable);
      }
      branches = next;
    }
    const matches: Match[] = [];
    for (const { endpoints } of branches) {
      for (const endpoint of endpoints.values()) matches.push({ endpoint, params: paramsOf(endpoint, segments) });
    }
    return matches;
  }

  #add(endpoint: Endpoint): void {
    let branch = this.#root;
    for (const segment of segmentsOf(endpoint.path)) {
      const next = (isVariable(segment) ? branch.variable : branch.literal.get(segment)) ?? new PathBranch();
      if (isVariable(segment)) branch.variable = next;
      else branch.literal.set(segment, next);
      branch = next;
    }
    const other = branch.endpoints.get(endpoint.method);
    if (other && !other.yields && !endpoint.yields) {
      const uses = `"${other.summary}" and "${endpoint.summary}"`;
      throw new OperatorError(`${endpoint.method} ${endpoint.path} is used twice: ${uses}`, { exitCode: 2 });
    }
    if (!other || other.yields) branch.endpoints.set(endpoint.method, endpoint);
  }
}

function paramsOf({ path }: Endpoint, segments: readonly string[]): Record<string, string> {
  const params: Record<string, string> = {};
  if (!path.includes('{')) return params;
  segmentsOf(path).forEach((segment, index) => {
    if (isVariable(segment)) params[segment.slice(1, -1)] = segments[index] as string;
  });
  return params;
}
