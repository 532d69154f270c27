// The page's own types.

type Maybe<T> = T | null | undefined;
type Child = Maybe<Node | string | number | false> | Child[];
type Attributes = Record<string, Maybe<string | number | boolean> | EventListener>;
type Query = Record<string, Maybe<string | number>>;

type Route = { view: string; parts: string[]; query: URLSearchParams };
type Page = {
  title: string;
  content: Child;
  /** Selects the part that the reader came for, if that is not the top. It gets the focus. */
  start?: Maybe<string>;
  /** It shows a result that may be replaced, so it follows the run even if its view does not. */
  provisional?: boolean;
};
type View = (route: Route, index: Index) => Promise<Page>;

type SideName = Index["latest"][number];
type Totals = RunHead | Experiment;
type Item = Turn["items"][number];

/** One experiment of one run. */
type Side = { run: string; experiment: string };

/** A side with its results. */
type Column = Side & { content: RunContent; summary: Experiment; cells: Cell[]; series: number };

interface Window {
  trustedTypes?: {
    createPolicy(name: string, rules: object): { createScriptURL(url: string): string };
  };
}
