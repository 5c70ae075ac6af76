void elsewhere(void);

void twice(void) { elsewhere(); }
