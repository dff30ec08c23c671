import pydantic

import thinktree


class Order(pydantic.BaseModel):
    customer: str
    items: int


result = thinktree.solve("Extract the order: Mina Park wants a dozen mugs and two plates.", output_type=Order)
print(result.value, result.agreement)
