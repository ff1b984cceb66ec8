import type { RouteConfig } from '../config/config.ts';
import type { Message } from '../core/message.ts';
import { compileAllRules, compileRules } from '../match/rules.ts';

export interface Resolution<Target> {
  readonly targets: readonly Target[];
  /** The indexes of the rules that matched. */
  readonly rules: readonly number[];
}

/** Chooses where a message goes. Single choices are built ahead, so that resolving allocates nothing. */
export function compileResolver<Target>(
  route: RouteConfig,
  targetsOf: (bindingId: string) => readonly Target[],
): (message: Message) => Resolution<Target> {
  const { resolver, bindings, dispatch_mode } = route;
  const choose = (ids: readonly string[], rules: readonly number[] = []): Resolution<Target> => ({
    targets: [...new Set(ids)].flatMap(targetsOf),
    rules,
  });
  const fallback = choose(resolver?.default_binding === undefined ? [] : [resolver.default_binding]);

  if (resolver?.type === 'header_map') {
    const { header_key = '', header_map = {} } = resolver;
    const byValue = new Map(Object.entries(header_map).map(([value, id]) => [value, choose([id])]));
    return (message) => {
      const value = message.header(header_key);
      return (value !== undefined && byValue.get(String(value))) || fallback;
    };
  }
  if (resolver?.type !== 'rules') {
    const everyBinding = resolver ? resolver.type === 'all' : dispatch_mode === 'fan_out';
    const fixed = choose(everyBinding ? bindings : bindings.slice(0, 1));
    return () => fixed;
  }

  const rules = resolver.rules ?? [];
  const byRule = rules.map((rule, index) => choose([rule.binding_id], [index]));
  if (dispatch_mode === 'single') {
    const firstMatch = compileRules(rules);
    return (message) => {
      const index = firstMatch(message);
      return index < 0 ? fallback : (byRule[index] as Resolution<Target>);
    };
  }
  const allMatches = compileAllRules(rules);
  return (message) => {
    const matched = allMatches(message);
    if (matched.length <= 1) return byRule[matched[0] ?? rules.length] ?? fallback;
    const ids = matched.map((index) => rules[index]?.binding_id ?? '');
    return choose(ids, matched);
  };
}
