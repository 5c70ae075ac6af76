static int value;
int* address = &value;

void twice(void) {}
