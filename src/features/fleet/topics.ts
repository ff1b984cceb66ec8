export const ORDER_KINDS = ['config', 'update'] as const;
export type OrderKind = (typeof ORDER_KINDS)[number];

/** A site writes `status`, and `report`, a copy that its will does not replace. It reads the orders. All are retained. */
export type Leaf = 'status' | 'report' | OrderKind;

const SITE_NAME = /^[\p{L}\p{N}][\p{L}\p{N}_.-]{0,63}$/u;

export function siteNameProblem(name: string): string | undefined {
  return SITE_NAME.test(name)
    ? undefined
    : "a site's name is up to 64 letters, digits, - _ and ., and starts with a letter or digit";
}

export const siteTopic = (site: string, leaf: Leaf): string => `fleet/${site}/${leaf}`;

export const STATUS_FILTERS = [siteTopic('+', 'status'), siteTopic('+', 'report')];
