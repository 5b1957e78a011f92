"""Gets results into and out of a store: publishing a site, auditing one, bundles and imports."""
