"""How the guest tags of every ProxLB release begin, by the kind of rule. The newest spelling comes first."""

PIN = "plb_pin_"
PREFIXES = {
    "affinity": ("plb_affinity", "plb_include_"),
    "anti-affinity": ("plb_anti_affinity", "plb_antiaffinity", "plb_exclude_"),
    "node-affinity": (PIN,),
    "ignore": ("plb_ignore",),
}
